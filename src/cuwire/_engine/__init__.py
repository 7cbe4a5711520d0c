"""The native call engine, with its handles and structs. It knows nothing of core."""
