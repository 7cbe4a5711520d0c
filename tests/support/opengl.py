"""An OpenGL context with no display, through EGL."""

import ctypes
from ctypes import CFUNCTYPE, byref, c_int, c_uint, c_void_p

ARRAY_BUFFER, DYNAMIC_DRAW, TEXTURE_2D, RED, R32F, FLOAT = 0x8892, 0x88E8, 0x0DE1, 0x1903, 0x822E, 0x1406
PLATFORM_DEVICE, OPENGL_API = 0x313F, 0x30A2


class OpenGL:
    """Current on this thread once made. Raises OSError where there is no EGL, or it has no NVIDIA device."""

    def __init__(self):
        self.egl = ctypes.CDLL("libEGL.so.1")
        self.egl.eglGetProcAddress.restype = c_void_p
        devices, count = (c_void_p * 16)(), c_int()
        self.call("eglQueryDevicesEXT", 16, devices, byref(count))
        for device in devices[: count.value]:
            self.display = self.call("eglGetPlatformDisplayEXT", PLATFORM_DEVICE, device, 0)
            if self.call("eglInitialize", self.display, 0, 0, result=c_uint):
                self.call("eglBindAPI", OPENGL_API)
                if context := self.call("eglCreateContext", self.display, 0, 0, 0):
                    self.call("eglMakeCurrent", self.display, 0, 0, context)
                    return
        raise OSError("EGL has no device that gives an OpenGL context")

    def call(self, name, *arguments, result=c_void_p):
        address = self.egl.eglGetProcAddress(name.encode())
        if not address:
            raise OSError(f"EGL has no {name}")
        return CFUNCTYPE(result, *[c_void_p] * len(arguments))(address)(*arguments)

    def _new(self, kind, target):
        name = c_uint()
        self.call(f"glGen{kind}s", 1, byref(name))
        self.call(f"glBind{kind}", target, name.value)
        return name.value

    def buffer(self, data):
        name = self._new("Buffer", ARRAY_BUFFER)
        self.call("glBufferData", ARRAY_BUFFER, data.nbytes, data.ctypes.data, DYNAMIC_DRAW)
        return name

    def read_buffer(self, name, out):
        self.call("glGetNamedBufferSubData", name, 0, out.nbytes, out.ctypes.data)
        return out

    def texture(self, data):
        name, (height, width) = self._new("Texture", TEXTURE_2D), data.shape
        self.call("glTexImage2D", TEXTURE_2D, 0, R32F, width, height, 0, RED, FLOAT, data.ctypes.data)
        return name
