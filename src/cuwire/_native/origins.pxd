from cuwire._native.driver cimport Word, cu

# The context that something was made in, and ends with. A reset keeps a context's handle, but changes its ID.
cdef struct Origin:
    Word context
    Word id  # 0 for what no context's end can touch

cdef Origin origin_in(Word context) except *
cdef bint shows_loss(int status) except -1
cdef int refuse_lost(str what) except -1


cdef inline bint is_lost(const Origin* origin) except -1:
    cdef Word now = 0
    if not origin.id:
        return False
    cdef int status = cu.cuCtxGetId(origin.context, &now)
    return shows_loss(status) if status else now != origin.id
