"""Letters: signed by their sender, sealed to their reader, and the same over gRPC and in a folder."""
