"""No way of reading or writing a resident tensor meets stale memory."""

import copy
import ctypes
import io
import pickle
import subprocess
import sys
import threading

import numpy
import pytest
import safetensors.torch
import torch
import vkcompile
from resident_harness import (
    assert_same,
    fresh,
    is_resident,
    on_each_device,
    small_net,
    staying_on_the_device,
)
from torch.nn.utils import rnn


def saved_and_loaded(value):
    file = io.BytesIO()
    torch.save(value, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def assigned_as_data(x):
    holder = torch.zeros(1)
    holder.data = x
    return holder


class Tagged(torch.Tensor):
    pass


READS = {
    "cpu": lambda x: x.cpu(),
    "to": lambda x: x.to("cpu"),
    "to by keyword": lambda x: x.to(device="cpu", dtype=torch.float64).float(),
    "tolist": lambda x: torch.tensor(x.tolist()),
    "item": lambda x: torch.tensor([[each.item() for each in row] for row in x]),
    "list of tensors": lambda x: torch.tensor([list(row) for row in x]),
    "as complex": lambda x: torch.tensor([list(row) for row in x], dtype=torch.complex64).real,
    "list of integers": lambda x: (
        torch.tensor(list(x.view(torch.int32).view(-1))).view(torch.float32).view(3, 4)
    ),
    "numpy": lambda x: torch.tensor(x.numpy()),
    "array": lambda x: torch.tensor(numpy.asarray(x)),
    "dlpack": lambda x: torch.tensor(numpy.from_dlpack(x)),
    "dlpack capsule": lambda x: torch.from_dlpack(torch.utils.dlpack.to_dlpack(x)),
    "data": lambda x: x.data.cpu(),
    "assigned data": assigned_as_data,
    "set_": lambda x: torch.empty(0).set_(x),
    "storage": lambda x: torch.empty(0).set_(x.untyped_storage()).view(3, 4),
    "data_ptr": lambda x: torch.tensor((ctypes.c_float * 12).from_address(x.data_ptr())).view(3, 4),
    "copy_": lambda x: torch.empty(4, 3).t().copy_(x),
    "add_": lambda x: torch.zeros(3, 4).add_(x),
    "out": lambda x: torch.mul(x, 1, out=torch.empty(0)),
    "copy": lambda x: copy.copy(x),
    "deepcopy": lambda x: copy.deepcopy(x).cpu(),
    "pickle": lambda x: pickle.loads(pickle.dumps(x)),
    "save": saved_and_loaded,
    "safetensors": lambda x: safetensors.torch.load(safetensors.torch.save({"x": x}))["x"],
    "sparse": lambda x: x.to_sparse().to_dense(),
    "complex view": lambda x: torch.view_as_real(
        torch.view_as_complex(x.view(6, 2)).conj().cpu().conj().resolve_conj()
    ).view(3, 4),
    "subclass": lambda x: (x * torch.ones(1).as_subclass(Tagged)).as_subclass(torch.Tensor),
}


@on_each_device
@pytest.mark.parametrize("route", READS)
def test_reads(backend, route):
    plain, resident = fresh(backend, 3, 4)
    for _ in range(2):
        result = READS[route](resident)
        assert type(result) is torch.Tensor
        assert torch.equal(result, plain)
        del result
        plain.add_(1), resident.add_(1)


ALIASES = {
    "numpy": lambda x: torch.from_numpy(x.numpy()),
    "numpy of a view": lambda x: torch.from_numpy(x.t().numpy().T),
    "dlpack": torch.from_dlpack,
    "storage": READS["storage"],
    "set_": READS["set_"],
    "assigned data": assigned_as_data,
    "data": lambda x: x.data,
}


@on_each_device
@pytest.mark.parametrize("route", ALIASES)
def test_an_alias_sees_writes_and_makes_them(backend, route):
    plain, resident = fresh(backend, 3, 4)
    double = vkcompile.compile(lambda x: x.mul_(2) + 1, backend=backend)
    alias = ALIASES[route](resident)
    for _ in range(2):
        assert_same(double(resident), plain.mul_(2) + 1)
        assert_same(alias, plain)
        alias[0] += 1
        plain[0] += 1
    del alias
    assert_same(double(resident), plain.mul_(2) + 1)


@on_each_device
@pytest.mark.parametrize("route", ["numpy", "dlpack", "storage", "pickle", "save", "safetensors"])
def test_it_is_back_on_the_device_once_the_alias_has_gone(backend, route):
    _, resident = fresh(backend, 3, 4)
    READS[route](resident)
    resident.add_(1)
    before = vkcompile.memory_stats()["downloaded_bytes"]
    resident.cpu()
    assert vkcompile.memory_stats()["downloaded_bytes"] == before + 48


@on_each_device
def test_text_is_a_plain_tensors(backend):
    def texts(x, parameter):
        values = [x, x[0, 0], x.long(), parameter, parameter * 2, parameter[0, :2] + 1, x[:0]]
        return [repr(value) for value in values] + [f"{x[0, 0]:.3f}", f"{x}", f"{parameter[0, 0]}"]

    plain, resident = fresh(backend, 3, 9)
    parameter = torch.nn.Parameter
    assert texts(resident, parameter(resident)) == texts(plain, parameter(plain))


@on_each_device
def test_a_checkpoint_needs_no_vkcompile_and_keeps_ties(backend, tmp_path):
    net = torch.nn.Sequential(torch.nn.Embedding(5, 3), torch.nn.Linear(3, 5))
    net[1].weight = net[0].weight
    wanted = net[0].weight.detach() + 1
    vkcompile.to_device(net, backend=backend)[0].weight.data.add_(1)
    torch.save({"state": net.state_dict(), "weight": net[0].weight}, tmp_path / "net.pt")
    assert b"vkcompile" not in (tmp_path / "net.pt").read_bytes()
    loaded = torch.load(tmp_path / "net.pt", weights_only=True)
    assert type(loaded["weight"]) is torch.nn.Parameter
    assert torch.equal(loaded["state"]["1.weight"], wanted)
    assert loaded["state"]["0.weight"].data_ptr() == loaded["state"]["1.weight"].data_ptr()


@on_each_device
def test_loading_a_state_dict(backend):
    source, target = small_net(), small_net()
    torch.nn.init.normal_(source[0].weight)
    vkcompile.to_device(target, backend=backend).load_state_dict(source.state_dict())
    x, resident = fresh(backend, 2, 24)
    with staying_on_the_device(), torch.no_grad():
        result = target(resident)
    assert_same(result, source(x))
    back = small_net()
    back.load_state_dict(target.state_dict())
    assert torch.equal(back[0].weight, source[0].weight)


@on_each_device
def test_a_deep_copy_stays_resident_and_keeps_its_aliases(backend):
    plain, resident = fresh(backend, 3, 4)
    resident.note = ["mine"]
    net = vkcompile.to_device(small_net(), backend=backend)
    with staying_on_the_device():
        whole, row, twin = copy.deepcopy((resident, resident[1], net))
        row.zero_()
        twin[0].weight.data.zero_()
    assert_same(resident, plain)
    assert_same(whole, plain.index_fill(0, torch.tensor(1), 0))
    assert whole.note == ["mine"] and whole.note is not resident.note
    assert isinstance(twin[0].weight, torch.nn.Parameter) and is_resident(twin[0].weight)
    assert net[0].weight.any()


@on_each_device
def test_assigning_data(backend):
    plain, resident = fresh(backend, 3, 4)
    other_plain, other = fresh(backend, 2)
    resident.data = other
    other.add_(1)
    assert_same(resident, other_plain + 1)
    resident.data = plain
    plain.add_(1)
    assert_same(resident * 2, plain * 2)
    resident.zero_()
    assert not plain.any()


@on_each_device
def test_ops_that_read_an_argument_directly(backend):
    def run(move):
        x = move(torch.arange(24.0).view(4, 2, 3))
        lengths = move(torch.tensor([3, 1])) + 1
        packed = rnn.pack_padded_sequence(x, lengths)
        packed = packed._replace(batch_sizes=move(packed.batch_sizes) + 0)
        torch.manual_seed(0)
        padded, _ = rnn.pad_packed_sequence(torch.nn.GRU(3, 2)(packed)[0])
        return [*x.tensor_split(move(torch.tensor([0, 2])) + 1), padded]

    for got, wanted in zip(
        run(lambda x: vkcompile.to_device(x, backend=backend)), run(lambda x: x)
    ):
        assert_same(got, wanted)


def test_an_op_that_treats_subclasses_apart_still_fills_its_out():
    out = vkcompile.to_device(torch.tensor(0), backend="cpu")
    torch.linalg.matrix_rank(fresh("cpu", 3, 3)[1], out=out)
    assert out.item() == 3


@on_each_device
def test_a_failed_overwrite_keeps_what_the_host_wrote(backend):
    _, x = fresh(backend, 4)
    overwrite = vkcompile.compile(lambda x, at: x.copy_(torch.ones(2)[at]), backend=backend)
    for fails in (lambda: overwrite(x, torch.arange(4)), lambda: x.normal_(0, -1)):
        x.add_(1).numpy()[:] = 5
        with pytest.raises((IndexError, RuntimeError)):
            fails()
        assert (x + 1).tolist() == [6] * 4


@on_each_device
def test_python_callbacks_on_elements(backend):
    plain, resident = fresh(backend, 5)
    other_plain, other = fresh(backend, 5)
    assert resident.apply_(abs).map_(other, max) is resident
    assert_same(resident * 2, plain.apply_(abs).map_(other_plain, max) * 2)


@on_each_device
def test_growing_keeps_the_elements_and_the_views(backend):
    plain, resident = fresh(backend, 4)
    view = resident[1:]
    resident.resize_(2, 5)[1] = 7
    resident[0, 1] = plain[1] = 3
    assert_same(view, plain[1:])
    assert resident[1].tolist() == [7] * 5
    for op in (torch.mul, torch.fmax):
        out = resident.new_empty(0)
        assert op(view, view, out=out) is out
        assert_same(out + 1, op(plain[1:], plain[1:]) + 1)


@on_each_device
def test_reading_a_little_of_a_large_tensor_moves_a_little(backend):
    plain, resident = fresh(backend, 300, 300)
    plain[8] += 1
    with staying_on_the_device(up_to=2000):
        resident[8] += 1
        assert resident[7, 9].item() == plain[7, 9].item()
        assert resident[8].tolist() == plain[8].tolist()
    assert_same(resident[:, 9], plain[:, 9])


@on_each_device
def test_threads_that_write_to_parts_of_one_tensor(backend):
    table = vkcompile.to_device(torch.zeros(3, 64), backend=backend)
    compiled = vkcompile.compile(lambda row: row.add_(1), backend=backend)
    writers = [compiled, lambda row: row.add_(1), lambda row: row.nextafter_(row).add_(1)]

    def work(write, row):
        for _ in range(100):
            write(row)

    threads = [threading.Thread(target=work, args=pair) for pair in zip(writers, table)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert table.unique().tolist() == [100]


def test_sharing_with_other_processes_is_refused():
    with pytest.raises(RuntimeError, match=r"call \.cpu\(\) first"):
        vkcompile.to_device(small_net(), backend="cpu").share_memory()


COLLECTIVES = """
import sys, torch, torch.distributed as dist, vkcompile
rank = int(sys.argv[1])
dist.init_process_group("gloo", init_method=sys.argv[2], rank=rank, world_size=2)
make = lambda: vkcompile.to_device(torch.ones(1000), backend="cpu") * (rank + 1)
summed, sent, parts = make(), make(), [make(), make()]
work = dist.all_reduce(summed, async_op=True)
dist.broadcast(sent, 1)
dist.all_gather(parts, make() * 10)
work.wait()
print([(x + 1).unique().tolist() for x in (summed, sent, *parts)])
dist.destroy_process_group()
"""


def test_collectives(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    command = [sys.executable, "-c", COLLECTIVES]
    ranks = [
        subprocess.Popen([*command, rank, (tmp_path / "store").as_uri()], stdout=subprocess.PIPE)
        for rank in "01"
    ]
    for rank in ranks:
        assert rank.communicate(timeout=120)[0] == b"[[4.0], [3.0], [11.0], [21.0]]\n"
