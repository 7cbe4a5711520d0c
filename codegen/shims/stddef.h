/* Stands in for the C library, so that parsing does not depend on the machine. */
#pragma once
typedef __SIZE_TYPE__ size_t;
