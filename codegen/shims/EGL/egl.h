/* The EGL types that CUDA's interoperability headers name. */
#pragma once
typedef int EGLint;
typedef void *EGLImageKHR;
typedef void *EGLStreamKHR;
typedef void *EGLSyncKHR;
