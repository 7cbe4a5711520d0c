cdef enum:
    RAISED = 0x7FFFC0DE  # no library has this status

cdef object take_raised()
