"""The dashboard of `cuzk top`. It knows only what MQTT tells it."""
