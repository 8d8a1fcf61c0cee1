"""The gRPC face of the service: the only server code that sees protobuf."""
