"""The gRPC calls that sites and operators make, and who may make them."""
