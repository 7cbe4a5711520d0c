"""In a fresh process, sixteen threads race to be the first to use everything."""

import sysconfig

import pytest

from support.build import ROOT, run_python

# support.racing would import what the threads are to race for.
PRELUDE = """
        import faulthandler, sys, threading
        from concurrent.futures import ThreadPoolExecutor
        faulthandler.dump_traceback_later(100, exit=True)
        sys.setswitchinterval(1e-5)
        together = threading.Barrier(16).wait
        def race(work):
            with ThreadPoolExecutor(16) as pool:
                return list(pool.map(work, range(16)))
"""


@pytest.mark.slow
def test_the_driver_a_device_its_pool_a_kernel_and_a_template(tmp_path):
    code = """
        SOURCE = '''
            extern "C" __global__ void add(int* total, int value) { atomicAdd(total, value); }
            template <class T> __global__ void put(T* out, T value) { *out = value; }'''
        modules = []

        def work(index):
            together()
            import cuwire
            device = cuwire.core.Device()
            together()
            facts = device, device.memory_resource, device.resources
            together()
            array = cuwire.zeros(2, "int32", stream=device.create_stream())
            modules.append(cuwire.compile(SOURCE))
            together()
            add, put = modules[0].add, modules[0]["put<int>"]
            together()
            add[1, 1](array, index)
            together()
            put[1, 1](array[1:], -index)
            assert array.to_numpy().tolist() == [index, -index]
            return *facts, add, put

        print([len(set(map(id, same))) for same in zip(*race(work))])
    """
    assert run_python(PRELUDE + code, CUWIRE_CACHE_DIR=tmp_path).stdout == "[1, 1, 1, 1, 1]\n"


def test_each_thread_starts_with_another_part():
    code = """
        import cuwire

        def host_function(core):
            stream, seen = core.Device().create_stream(), []
            core.host_launch(stream, lambda: seen.append(1))
            stream.sync()
            return seen == [1]

        def graph(core):
            builder, stream = core.Device().create_graph_builder().begin_building(), core.Device().create_stream()
            array = cuwire.empty(1, "uint8", stream=stream)
            array._buffer.fill(7, stream=builder)
            builder.end_building().complete().launch(stream)
            return array.to_numpy()[0] == 7

        def view(core):
            return core.utils.StridedMemoryView.from_dlpack(cuwire.zeros(3), -1).shape == (3,)

        def texture(core):
            options = {"shape": (4,), "format": "float32", "num_channels": 1}
            return core.Device().create_opaque_array(options).size_bytes == 16

        def pool(core):
            return core.PinnedMemoryResource().allocate(8, stream=core.Device().create_stream()).is_host_accessible

        def transfer(core):
            import numpy
            return cuwire.to_device(numpy.ones(1 << 20, "uint8")).to_numpy().all()

        def per_thread_stream(core):
            event = core.PER_THREAD_DEFAULT_STREAM.record()
            event.sync()
            return event.is_done

        def work(index):
            parts = host_function, graph, view, texture, pool, transfer, per_thread_stream
            together()
            return bool(parts[index % len(parts)](cuwire.core))

        print(set(race(work)))
    """
    done = run_python(PRELUDE + code)
    assert (done.stdout, done.stderr) == ("{True}\n", "")


def test_a_package_is_not_handed_out_while_it_is_being_imported():
    """Its own modules ask for it then. Another thread that found it in `cuwire` would not wait for the rest."""
    code = """
        import sys
        import cuwire

        seen = set()
        sys.addaudithook(lambda event, _: event == "import" and seen.add("core" in vars(cuwire)))
        cuwire.core
        print(seen, "core" in vars(cuwire))
    """
    assert run_python(code).stdout == "{False} True\n"


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs a free-threaded build")
def test_no_native_module_turns_the_gil_on():
    names = [".".join(path.relative_to(ROOT / "src").with_suffix("").parts) for path in ROOT.glob("src/**/*.pyx")]
    names = [name for name in names if not name.startswith("cuwire._torch.")]  # they import PyTorch
    code = f"""
        import importlib, sys
        for name in {names}:
            importlib.import_module(name)
        print(sys._is_gil_enabled())
    """
    assert names
    assert run_python(code, PYTHON_GIL=None).stdout == "False\n"
