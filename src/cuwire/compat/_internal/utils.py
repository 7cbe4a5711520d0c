from cuwire.bindings._errors import FunctionNotFoundError as FunctionNotFoundError


class NotSupportedError(RuntimeError):
    """Clients catch it. cuwire raises DynamicLibNotFoundError or FunctionNotFoundError instead."""
