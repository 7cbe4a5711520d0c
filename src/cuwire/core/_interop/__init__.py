"""Sharing with other libraries and processes: DLPack, the array interfaces, views, IPC and OpenGL."""
