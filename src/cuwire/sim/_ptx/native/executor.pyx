"""Hands decoded code to the executor, and its questions to a Host."""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t, uintptr_t

from cuwire.sim._ptx.native cimport declarations as c

cdef dict operations = {}  # the addresses of their functions, by name
cdef bint is_portable = False


def use_portable_operations(bint is_wanted):
    """For code that is decoded from now on. Tests run the operations that older processors get this way."""
    global is_portable
    is_portable = is_wanted
    operations.clear()


cdef c.Operation *operation_named(str name) except? NULL:
    address = operations.get(name)
    if address is None:
        address = operations[name] = <uintptr_t>c.find_operation(name.encode(), is_portable)
    return <c.Operation *><uintptr_t>address


def has_operation(str name):
    return operation_named(name) != NULL


cdef void *zeros(list keeper, size_t size) except NULL:
    """They last as long as the list."""
    cdef bytearray memory = bytearray(size + 1)
    keeper.append(memory)
    return <char *>memory


cdef class Code:
    """A routine in the executor's form. It belongs to that routine, and so doesn't keep it alive."""

    cdef c.Routine native
    cdef list memory

    def __init__(self, routine, tables, dict rows, register_bytes):
        self.memory = [bytes(tables.constants)]
        self.native.owner = <void *>routine
        self.native.constants = <bytes>self.memory[0]
        self.native.constant_bytes = len(tables.constants)
        self.native.register_bytes = register_bytes
        self.native.local_bytes = tables.locals.size
        self.native.result_count = 0 if routine.function.is_kernel else len(routine.function.results)
        self.native.parameter_count = len(tables.locals.signature) - self.native.result_count
        self.native.variable_count = len(tables.variables)

        given = [*tables.variables, *tables.arguments]
        cdef c.Span *spans = <c.Span *>zeros(self.memory, len(given) * sizeof(c.Span))
        for position, (offset, size) in enumerate(given):
            spans[position] = c.Span(offset, size)
        cdef uint32_t *jumps = <uint32_t *>zeros(self.memory, len(tables.jumps) * sizeof(uint32_t))
        for position, target in enumerate(tables.jumps):
            jumps[position] = target
        self.native.spans, self.native.jumps = spans, jumps
        if routine.steps:
            self.encode(routine.steps, rows)

    cdef int encode(self, list given, dict rows) except -1:
        cdef size_t count = 0
        for step in given:
            count += len(step.results) + len(step.sources)
        cdef c.Step *native = <c.Step *>zeros(self.memory, len(given) * sizeof(c.Step))
        cdef c.Operand *operand = <c.Operand *>zeros(self.memory, count * sizeof(c.Operand))
        cdef int position
        self.native.steps, self.native.step_count = native, len(given)
        for step in given:
            native.run, native.operands = operation_named(step.operation), operand
            native.results, native.count = len(step.results), len(step.results) + len(step.sources)
            native.constant = <int64_t><uint64_t>(step.constant & 0xFFFF_FFFF_FFFF_FFFF)
            native.flags, native.taint = step.flags, step.taint
            for position, setting in enumerate(step.settings):
                native.settings[position] = setting
            for position, (number, size, is_signed, decides) in enumerate((*step.results, *step.sources)):
                operand[0] = c.Operand(rows[number] if number >= 0 else ~number, size, is_signed, decides is not None)
                if position < 4:
                    native.rows[position] = operand.row
                operand += 1
            native += 1
        return 0


cdef tuple place_of(c.Place place):
    return place.block, place.thread, place.site


cdef class Executor:
    """One launch. Its other methods are for the host, while it answers a question."""

    cdef c.Launch *launch
    cdef object host, interruption
    cdef list kept  # the arrays that it uses. Another thread may free their allocations

    def __init__(self, host):
        self.host, self.kept = host, []

    def run(self, Code kernel not None):
        cdef c.Plan plan
        self.fill_plan(&plan)
        plan.kernel = &kernel.native
        cdef c.Host host = c.Host(
            <void *>self, find, symbol, routine_at, image, builtin, is_cubs, lies_beyond, report, poll
        )
        cdef bint had_memory = False
        self.launch = c.new_launch(&plan, &host)
        if self.launch:
            with nogil:
                had_memory = c.run_launch(self.launch)
                c.free_launch(self.launch)
        interruption = self.interruption
        self.launch, self.host, self.interruption, self.kept = NULL, None, None, []
        if interruption is not None:
            raise interruption
        if not had_memory:
            raise MemoryError("the simulator has too little memory for the kernel's threads")

    cdef int fill_plan(self, c.Plan *plan) except -1:
        launch, variables = self.host.launch, self.host.shared_variables()
        cdef c.SharedVariable *shared = <c.SharedVariable *>zeros(self.kept, len(variables) * sizeof(c.SharedVariable))
        for position, (address, size, is_reserved) in enumerate(variables):
            shared[position] = c.SharedVariable(address, size, is_reserved)
        plan.shared, plan.shared_count, plan.shared_bytes = shared, len(variables), self.host.shared_bytes
        plan.grid, plan.block, plan.multiprocessors = launch.grid, launch.block, launch.multiprocessors
        plan.cluster = self.host.cluster
        plan.parameters, plan.parameter_bytes = <bytes?>launch.params, len(launch.params)
        plan.workspace = self.host.workspace
        plan.checks_barriers = "barriers" in launch.checks
        plan.checks_races = "races" in launch.checks
        plan.checks_uninitialized = "uninitialized" in launch.checks
        return 0

    cdef int stop(self, error) noexcept:
        try:
            return self.host.stop(error)
        except BaseException as interruption:
            self.interruption = interruption
            return c.STOP

    cdef uint8_t *start_of(self, array, size_t size) except NULL:
        cdef uint8_t[::1] view = array
        self.kept.append(array)
        return &view[size - 1] - (size - 1)  # which checks that it is that large

    cdef int describe(self, given, c.Memory *memory) except -1:
        memory.base, memory.size, data, marks, memory.is_read_only = given
        memory.data = self.start_of(data, memory.size)
        memory.marks = NULL if marks is None else self.start_of(marks, memory.size)
        return 0

    def place(self, int lane):
        """The block, the thread and the site of a lane that has called one of the driver's functions."""
        return place_of(c.running_place(self.launch, lane))

    def steps_at(self, uint32_t site):
        """A routine and a step's index in it, and then those of the calls that led there."""
        cdef uint32_t index
        found = []
        while site:
            routine = <object>c.site_step(self.launch, site, &index, &site).owner
            found.append((routine, index))
        return found

    def origin(self, uint32_t number):
        cdef const c.Origin *found = c.origin_numbered(self.launch, number)
        return found.site, found.cause, found.base

    def peek(self, int lane, uint64_t address, uint64_t most):
        """In shared, local or parameter memory: the variable's address, and its bytes and marks from here on."""
        cdef c.Memory memory
        if not c.peek(self.launch, lane, address, &memory) or address - memory.base >= memory.size:
            return None
        cdef uint64_t start = address - memory.base, end = min(memory.size, start + most)
        return memory.base, memory.data[start:end], memory.marks[start:end] if memory.marks else None

    def forget(self, uint64_t base):
        c.forget_memory(self.launch, base)


cdef int find(void *self, uint64_t address, c.Memory *found) noexcept with gil:
    try:
        given = (<Executor>self).host.memory_at(address)
        if given is not None:
            (<Executor>self).describe(given, found)
    except BaseException as error:
        return (<Executor>self).stop(error)
    return c.GO_ON


cdef int symbol(void *self, uint32_t number, uint64_t *value) noexcept with gil:
    try:
        value[0] = (<Executor>self).host.symbol(number)
    except BaseException as error:
        return (<Executor>self).stop(error)
    return c.GO_ON


cdef int routine_at(void *self, uint64_t address, const c.Routine **found) noexcept with gil:
    try:
        routine = (<Executor>self).host.routine_at(address)
        if routine is not None:
            found[0] = &(<Code?>routine.code).native
    except BaseException as error:
        return (<Executor>self).stop(error)
    return c.GO_ON


cdef int fill_image(Executor executor, given, list memories, c.Image *found) except -1:
    first, how = given.levels[0], given.sampling
    found.level_count = min(len(memories), c.MAX_LEVELS)
    for number in range(found.level_count):
        memory, found.levels[number].start = memories[number]
        found.levels[number].pitch = given.levels[number].pitch
        found.levels[number].extent = given.levels[number].extent
        executor.describe(memory, &found.levels[number].memory)
    found.channels, found.channel_size, found.kind = first.channels, first.dtype.itemsize, ord(first.dtype.kind)
    found.is_3d, found.is_linear = first.is_3d, given.is_linear
    if how is not None:
        found.address_modes, found.border, found.is_srgb = how.address_modes, how.border, how.is_srgb
        found.is_filtered, found.is_normalized = how.is_filtered, how.is_normalized
        found.reads_integers = how.reads_integers
        found.blends_levels, found.level_bias, found.level_range = how.blends_levels, how.level_bias, how.level_range
    return 0


cdef int image(void *self, uint64_t handle, c.flag is_surface, c.Place place, c.Image *found) noexcept with gil:
    try:
        given, memories = (<Executor>self).host.image(handle, is_surface, place_of(place))
        fill_image(<Executor>self, given, memories, found)
    except BaseException as error:
        return (<Executor>self).stop(error)
    return c.GO_ON


cdef int call_builtin(host, const c.Routine *routine, uint32_t lanes, uint64_t *values) except -1:
    cdef int lane
    cdef uint32_t position, end = routine.result_count + routine.parameter_count
    calling = [lane for lane in range(32) if lanes >> lane & 1]
    columns = []
    for position in range(routine.result_count, end):
        columns.append([values[lane * c.MAX_ARGUMENTS + position] for lane in calling])
    for lane, result in zip(calling, host.call(<object>routine.owner, calling, columns)):
        values[lane * c.MAX_ARGUMENTS] = result & 0xFFFF_FFFF_FFFF_FFFF
    return 0


cdef int builtin(void *self, const c.Routine *routine, uint32_t lanes, uint64_t *values) noexcept with gil:
    try:
        call_builtin((<Executor>self).host, routine, lanes, values)
    except BaseException as error:
        return (<Executor>self).stop(error)
    return c.GO_ON


cdef int is_cubs(void *self, uint32_t site, c.flag *answer) noexcept with gil:
    try:
        answer[0] = (<Executor>self).host.is_cubs(site)
    except BaseException as error:
        return (<Executor>self).stop(error)
    return c.GO_ON


cdef int lies_beyond(void *self, uint32_t previous, uint32_t barrier, uint32_t work, c.flag *answer) noexcept with gil:
    try:
        answer[0] = (<Executor>self).host.lies_beyond(previous, barrier, work)
    except BaseException as error:
        return (<Executor>self).stop(error)
    return c.GO_ON


cdef int report(void *self, const c.Finding *found) noexcept with gil:
    try:
        finding = (<Executor>self).host.findings.of_executor(
            found.error.decode() if found.error else None, found.problem.decode(), place_of(found.place),
            place_of(found.other), found.address, found.size, found.origin, found.operand,
        )
    except BaseException as error:
        finding = error
    return (<Executor>self).stop(finding)


cdef int poll(void *self) noexcept with gil:
    try:
        PyErr_CheckSignals()
        (<Executor>self).host.poll()
    except BaseException as error:
        return (<Executor>self).stop(error)
    return c.GO_ON
