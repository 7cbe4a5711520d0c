/* The OpenGL types that CUDA's interoperability headers name. */
#pragma once
typedef unsigned int GLenum;
typedef unsigned int GLuint;
