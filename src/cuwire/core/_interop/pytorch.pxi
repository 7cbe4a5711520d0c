# Part of arrays.pyx: reads a PyTorch tensor. DLPack doesn't show a conjugation or a negation that is still to be done.

# Asking is_neg() would double what a tensor adds to a launch. So we find, once, the bit in which PyTorch keeps the
# answer, and ask only if that is set. Both places count words: in the Python object, and in what it points to.
cdef struct NegationBit:
    int pointer_at, word_at
    uint64_t mask  # 0 if it was not found, and every tensor must be asked

cdef enum:
    MOST_WORDS = 23  # any release's TensorImpl has this many

cdef NegationBit negation
cdef bint has_searched = False


cdef int describe_tensor(ExchangeAPI* api, object value, Tensor* tensor) except -1:
    """Without taking it over."""
    global negation, has_searched
    try:
        api.tensor_from_object(<PyObject*>value, tensor)
    except RuntimeError as error:  # its text has a C++ stack
        raise BufferError(str(error).partition("\n")[0]) from error
    if tensor.code == DL_COMPLEX and value.is_conj():
        raise BufferError("the tensor's conjugation is pending: call resolve_conj()")
    if not has_searched:
        has_searched = True
        with suppress(Exception):  # under a mode that traces, for one
            negation = find_negation_bit(sys.modules["torch"])
    if (not negation.mask or flags_of(value, negation) & negation.mask) and value.is_neg():
        raise BufferError("the tensor's negation is pending: call resolve_neg()")
    return 0


cdef inline uint64_t flags_of(object tensor, NegationBit place) noexcept:
    return (<uint64_t**><PyObject*>tensor)[place.pointer_at][place.word_at]


cdef NegationBit find_negation_bit(object torch) except *:
    """It is the one bit in which a negated view differs from a plain one, whatever the tensor."""
    cdef NegationBit place = NegationBit(0, 0, 0)
    cdef uint64_t* words
    wholes = [torch.zeros(size, dtype=torch.float32, device="cpu") for size in range(1, 9)]
    plain, negated = [each.view(-1) for each in wholes], [torch._neg_view(each) for each in wholes]
    if any([type(each) is not torch.Tensor for each in plain + negated]):
        return place
    first = plain[0]
    words = <uint64_t*><PyObject*>first
    place.pointer_at = [words[at] for at in range(type(first).__basicsize__ // 8)].index(first._cdata)
    for place.word_at in range(MOST_WORDS):
        if not any([flags_of(a, place) & ~flags_of(b, place) for a, b in zip(plain, negated)]):
            changes = {flags_of(a, place) ^ flags_of(b, place) for a, b in zip(plain, negated)}
            if len(changes) == 1 and min(changes).bit_count() == 1 and len({flags_of(a, place) for a in plain}) == 1:
                place.mask = min(changes)
                break
    return place
