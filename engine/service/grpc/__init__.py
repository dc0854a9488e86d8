"""The protocol that Curio speaks. Importing this package does not yet load gRPC."""
