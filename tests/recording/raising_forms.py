"""How to call a function of the raising convention. It is read off the header's types and names alone."""

from dataclasses import replace

from recording.forms import Form
from recording.memory import ITEMS, is_length, key

# Arguments that are not named like their parameter or field, or that are part of the parameter of their name.
PLACES = {
    "device_get_clock_offsets.clock_type": ("info", "type"),
    "device_set_dram_encryption_mode.dram_encryption": ("dramEncryption", "encryptionState"),
    "device_set_hostname_v1.hostname": ("hostname", "value"),
    "device_set_nvlink_device_low_power_threshold.threshold": ("info", "lowPwrThreshold"),
    "system_event_set_free.event_set": ("request", "set"),
    "system_event_set_wait.buffer_size": ("request", "dataSize"),
    "system_event_set_wait.event_set": ("request", "set"),
    "system_register_events.event_set": ("request", "set"),
    "device_get_handle_by_uuidv.uuid": ("uuid", "value", "str"),
}
# Arguments that are arrays of records, whose length the library is told.
RECORDS = {"values": "FieldValue", "iov": "IOVec", "counters": "PRMCounter_v1"}
# Arguments that are one record. Any other struct goes by its address.
RECORD = {"vgpu_metadata": "VgpuMetadata", "pgpu_metadata": "VgpuPgpuMetadata", "set_bw_mode": "NvlinkSetBwMode_v1"}
RECORD |= {"cper": "GetCPER_v1", "samples": "NvlinkTelemetrySamples_v1"}
# Arguments that mean something to the bindings.
FIXED = {
    "device_get_handle_by_uuidv.type": [1],
    "device_read_write_prm_v1.in_data": [[*range(1, 256), *range(1, 241), 0]],  # the most that the reference takes
    "module_get_attributes.attr_type": range(6),
}
# Pointers to one item, though a parameter beside them is named like a length.
SINGLE = {"averageFps", "averageLatency", "branchInfo", "sampleValType", "vmIdType"}
SINGLE |= {"devPtr", "handle", "handle_indirect", "hModule"}


def raising_forms(name, function, names):
    form = Form()
    for argument in names:
        place = form.places[argument] = PLACES.get(f"{name}.{argument}") or _place(argument, function)
        if len(place) == 1:
            form.shapes[argument] = _shape(argument, function.params[place[0]])
        if is_length(place[-1], form.type_at(function, place)) and len(place) > 1:
            form.fixed[argument] = ITEMS
        if argument in RECORDS:
            form.shapes[argument] = "records"
    given = {place[0]: argument for argument, place in form.places.items() if len(place) == 1}
    for param, ctype in function.params.items():
        is_output = ctype.kind == "pointer" and param not in given
        if is_output or form.shapes.get(given.get(param)) in ("list", "records"):
            _count(form, function, param, given)
    for argument in names:
        if choices := FIXED.get(f"{name}.{argument}"):
            return [replace(form, fixed=form.fixed | {argument: choice}) for choice in choices]
    return [form]


def _place(argument, function):
    for param in function.params:
        if key(param.removesuffix("_indirect")) == key(argument):
            return (param,)
    for param, ctype in function.params.items():
        for field in ctype.item.fields if ctype.item else ():
            if key(field) == key(argument):
                return param, field
    raise LookupError(f"the header has no parameter or field {argument}")


def _shape(argument, ctype):
    if ctype.kind == "text":
        return "address" if argument in ("buffer", "code", "desc_str") else "value"
    if ctype.kind != "pointer":
        return "value"
    if ctype.item.kind == "text":
        return "list"
    if ctype.item.kind == "address" or argument == "temp":
        return "pointee"
    return "memory" if ctype.item.kind == "record" else "address"


def _count(form, function, param, given):
    ctype, params = function.params[param], list(function.params)
    lengths = [name for name, other in function.params.items() if is_length(name, other.item or other)]
    form.lengths |= {name for name in lengths if name not in given and function.params[name].kind == "int"}
    if param in lengths or param in SINGLE:
        return
    if not lengths:
        if ctype.item.kind == "char":
            form.counts[param] = lambda integers: 20  # less than any buffer whose size only the manual gives
        return
    length = min(lengths, key=lambda name: abs(params.index(name) - params.index(param)))
    form.lengths.add(length)
    if length == "bufferSize" and ctype.item.kind == "record":  # one record, which grows at its end
        form.sizes[length] = param
        return
    unit = ctype.item.size if param == "pstates" else 1  # that one's length is in bytes
    form.counts[param] = lambda integers: integers[length] // unit
    if length in given:
        form.fixed[given[length]] = 12 if ctype.item.kind == "char" else 4
