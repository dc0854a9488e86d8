"""The circuit language: gadgets are traced once into templates, and placed many times."""
