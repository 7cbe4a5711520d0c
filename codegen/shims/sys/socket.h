/* The types of glibc that cufile.h names. */
#pragma once
#include <stddef.h>
typedef long loff_t;
typedef long off_t;
typedef long ssize_t;
struct sockaddr;
struct timespec;
