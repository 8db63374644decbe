import operator
import pickle

import pydantic
import pytest

from simulator import InputError, Machine, Sweep
from simulator.machine.cache import CACHES
from simulator.machine.machine import presets
from traces import from_arrays


def load(tmp_path, text):
    (tmp_path / "machine.toml").write_bytes(text.encode())
    return Machine.load(tmp_path / "machine.toml")


def test_a_file_without_a_base_has_just_what_it_names(tmp_path):
    machine = load(tmp_path, 'cores = 2\n[l1d]\nsize = "32KiB"\nways = "full"\n')
    assert (list(machine.caches), machine.dram, machine.mesh) == (["l1d"], None, None)
    l1d = machine.l1d
    assert (l1d.sets, l1d.associativity, l1d.line, l1d.latency) == (1, 512, 64, 3)
    assert (l1d.replacement, l1d.write_back, l1d.write_allocate, l1d.shared) == (
        "lru",
        True,
        True,
        False,
    )


def test_a_file_with_a_base_changes_that_preset(tmp_path):
    machine = load(tmp_path, '\ufeffbase = "Flat4"\r\n[l2]\r\nsize = "1MB"\r\n')
    assert machine == Machine.load("flat4").set({"l2.size": 2**20})
    assert machine.l2.latency == 15


@pytest.mark.parametrize("size", [32768, "32768", "32KiB", "32KB", "32k", "32 kB", "0.03125MiB"])
def test_an_architects_kilobyte_is_1024_bytes(size):
    assert Machine(l1={"size": size, "ways": 8}).l1.size == 32768


@pytest.mark.parametrize("preset", presets())
def test_a_resolved_machine_loads_again(tmp_path, preset):
    machine = Machine.load(preset).set({"l2.replacement": "srrip", "l2.prefetcher": "stream"})
    assert load(tmp_path, machine.to_toml()).to_dict() == machine.to_dict()
    assert pickle.loads(pickle.dumps(machine)) == machine


def test_the_presets_follow_their_papers():
    flat, mesh, mcd = map(Machine.load, ["flat4", "mesh32", "mcd"])
    assert (flat.cores, flat.core.model, flat.l2.size, flat.l2.latency) == (
        4,
        "in-order",
        2**18,
        15,
    )
    assert (mesh.cores, mesh.l2.banks, mesh.l2.size // 32, mesh.l2.latency) == (32, 32, 2**19, 10)
    assert sorted(mesh.mesh.controller_nodes(mesh.dram.channels)) == [0, 7, 24, 31]
    assert (mcd.l1d.size, mcd.l1d.ways, mcd.l2.ways, mcd.core.reorder_buffer) == (2**16, 2, 1, 40)


def test_a_bare_table_keeps_the_presets_section(tmp_path):
    machine = load(tmp_path, 'base = "modern"\n[core]\n# width = 8\n[l2]\n[dram]\n[tlb]\n')
    assert machine.to_dict() == Machine.load("modern").to_dict()


def test_a_bare_table_adds_a_part(tmp_path):
    machine = load(tmp_path, 'base = "modern-v1"\n[tlb]\n')
    assert machine.tlb.walk == "fixed"
    assert machine.set({"tlb": None}).to_dict() == Machine.load("modern-v1").to_dict()


def test_the_two_moderns_differ_only_in_core_and_tlb():
    new, old = (Machine.load(name).to_dict() for name in ("modern", "modern-v1"))
    assert {key for key in new if new[key] != old.get(key)} == {"core", "tlb"}


@pytest.mark.parametrize(
    "changes",
    [
        {"core.model": "in-order"},
        {"cores": 4},
        {"core.branch_predictor": "perfect"},
        {"core.branch_predictor": "gshare", "core.history_bits": 9, "core.predictor_entries": 512},
        {"core.predictor_entries": 512},
        {"core.width": 8, "core.reorder_buffer": 4096, "core.misprediction_penalty": 0},
        {"tlb.walk_latency": 30},
        {"tlb.page": 64, "tlb.l1_ways": 64, "tlb.l2_ways": 6},
        {"tlb.l2_entries": 24},
    ],
    ids=str,
)
def test_modern_takes_the_changes_that_it_took_in_the_first_release(changes):
    machine = Machine.load("modern").set(changes)
    assert {key: operator.attrgetter(key)(machine) for key in changes} == changes


def test_a_key_of_the_first_release_brings_its_part_back(tmp_path, caplog):
    text = 'base = "modern"\n[core]\npredictor_entries = 512\n[TLB]\nwalk_latency = 30\n'
    machine = load(tmp_path, text)
    assert (machine.core.branch_predictor, machine.tlb.walk) == ("bimodal", "fixed")
    assert "core.branch_predictor = bimodal" in caplog.text
    assert "tlb.walk = fixed" in caplog.text


@pytest.mark.parametrize(
    "changes",
    [
        {"tlb.walk_latency": 30, "tlb.walk": "radix"},
        {"core.predictor_entries": 512, "core.branch_predictor": "hashed-perceptron"},
        {"core.predictor_entries": 512, "core.branch_predictor.tables": 8},
    ],
    ids=str,
)
def test_such_a_key_is_refused_beside_a_choice_of_another_part(changes):
    with pytest.raises(InputError, match=f"{next(iter(changes))} would have no effect"):
        Machine.load("modern").set(changes)


def test_letter_case_does_not_matter(tmp_path):
    machine = load(
        tmp_path, '[L1D]\nSize = "4K"\nways = 1\n[coherence]\nprotocol = "MESI"\n[dram]\ntrcd = 9'
    )
    assert (machine.l1d.size, machine.coherence.protocol, machine.dram.tRCD) == (4096, "mesi", 9)


def test_the_words_of_dram_may_be_in_any_case():
    words = {"device": "DDR-800", "scheduler": "FCFS", "page_policy": "Closed"}
    order = "Channel : row:rank:bank:group:column"
    dram = Machine(dram=words | {"address_map": order}).dram
    assert (dram.device, dram.scheduler, dram.page_policy) == ("ddr-800", "fcfs", "closed")
    assert dram.address_map == "channel:row:rank:bank:group:column"


def test_an_idle_key_may_keep_its_default_or_be_inherited():
    Machine.load("modern").set({"l1i.write_back": True, "coherence.directory_latency": 10})
    around = Machine.load("modern").set({"l3.write_allocate": False})
    assert Machine(**around.set({"l3.inclusion": "exclusive"}).to_dict()).l3.write_allocate


def test_a_study_of_scaling_may_start_at_one_core():
    vary = {"cores": [1, 4], "coherence.directory_latency": [5, 20]}
    machines = [run.machine.to_dict() for run in Sweep(from_arrays([0]), "flat4", vary).runs]
    assert [machine["coherence"]["directory_latency"] for machine in machines] == [5, 20, 5, 20]


def test_a_short_file_may_not_hold_an_idle_key(tmp_path):
    (tmp_path / "mine.toml").write_text('base = "modern"\nl1i.write_back = false\n')
    with pytest.raises(InputError, match="no effect"):
        Machine.load(tmp_path / "mine.toml")


def test_a_machine_is_immutable():
    machine = Machine.load("flat4")
    assert machine.set({"l2": "none"}).l2 is None
    assert machine.l2.size == 2**18
    with pytest.raises(pydantic.ValidationError):
        machine.l2.size = 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"l2.szie": 1}, "'l2.szie'; did you mean 'l2.size'"),
        ({"l3.szie": 1}, "'l3.szie'; did you mean 'l3.size'"),
        ({"drem.device": 1}, "did you mean 'dram.device'"),
        ({"dram.trdc": 1}, "did you mean 'dram.tR"),
        ({"cores": True}, "cores: True is not a number"),
        ({"l2.replacement": "lur"}, "did you mean 'lru'"),
        ({"l2.replacement.bits": 3}, "l2.replacement: unknown setting 'bits'"),
        ({"l2.size.big": 3}, "l2.size"),
        ({"l2": 3}, "l2 is a section"),
        ({"l3.size": "1MiB"}, "l3.ways is required"),
        ({"l2.size": "big"}, "l2.size: 'big' is not a size"),
        ({"l2.size": 1000}, "not a whole number of sets"),
        ({"l2.ways": 0}, "l2.ways: 0 is not"),
        ({"l2.line": 48}, "not a power of two"),
        ({"l2.line": 8192}, "l2.line.*4096"),
        ({"l2.size": "1TiB"}, "the limit is 16,777,216"),
        ({"l2.size": "1GiB", "cores": 8}, "the limit is 67,108,864"),
        ({"cores": 257}, "cores = 257.*256"),
        ({"core.frequency": "2"}, "core.frequency"),
        ({"core.frequency": 2.4}, "2.4 is not a frequency such as"),
        ({"skip.ratio": "some"}, "skip.ratio: 'some' is not a share"),
        ({"core.reorder_buffer": 64}, "no effect: the core is in-order"),
        ({"memory.latency": 100}, "no effect: the machine has DRAM"),
        ({"l2.banks": 4}, "no effect: the cache is not shared"),
        ({"l1i.write_back": False}, "no effect: nothing writes"),
        ({"l1i.write_allocate": "false"}, "no effect: nothing writes"),
        ({"l2.inclusion": "exclusive", "l2.write_allocate": False}, "no effect: an exclusive"),
        ({**dict.fromkeys(CACHES), "coherence.protocol": "msi"}, "no effect: .* no private"),
        ({"dram.ranks": 1, "dram.turnaround": 2, "dram.tRTRS": 3}, "no effect: there is one rank"),
        ({"l2.shared": True, "l2.partition": "4:4"}, "a share for each of 4 cores"),
        ({"mesh.rows": 2, "mesh.columns": 2, "dram.channels": 8}, "room for 4 memory controllers"),
        ({"l1d.inclusion": "inclusive"}, "no cache is above it"),
        ({"l1": {"size": 64, "ways": 1}}, "l1 is unified"),
        ({"l2.inclusion": "inclusive", "l2.line": 32}, "lines as long as those above"),
        ({"l2.shared": True, "l3": {"size": 64, "ways": 1, "shared": False}}, "must be shared"),
        ({"mesh.rows": 1, "mesh.columns": 2}, "do not fit the mesh"),
    ],
)
def test_bad_settings_are_refused_by_name(changes, message):
    with pytest.raises(InputError, match=message):
        Machine.load("flat4").set(changes)


def test_a_bad_file_is_named_with_its_line(tmp_path):
    with pytest.raises(InputError, match=r"machine\.toml: .*line 2"):
        load(tmp_path, "cores = 2\n[l1d\n")
    with pytest.raises(InputError, match="did you mean 'mesh32'"):
        Machine.load("mesh23")


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ('{\n "l1d": {"size": 1024}\n}', "JSON"),
        ('[{"cores": 2}]', "JSON"),
        ("# mine\nl1d:\n  size: 32KiB\n", "YAML"),
        ("---\ncores: 2\n", "YAML"),
        ("; mine\n[l1d]\nways = 2\n", "INI"),
        ("[l1d]\nways: 2\n", "INI"),
        ("[l1d]\nsize = 32KiB\n", "INI, or TOML with a value that needs quotes"),
        ('<?xml version="1.0"?>\n<machine/>', "XML"),
        ("cores = 2\ncores = 3\n", None),
        ('[l1d]\nsize = "32KiB\n', None),
        ("[l1d", None),
    ],
)
def test_a_file_that_is_not_toml_is_told_from_a_machine_file(tmp_path, text, kind):
    (tmp_path / "machine.cfg").write_text(text)
    with pytest.raises(InputError, match=r"machine\.cfg: .*A machine file is TOML") as refused:
        Machine.load(tmp_path / "machine.cfg")
    assert not kind or f"looks like {kind}." in str(refused.value)
    assert ("looks like" in str(refused.value)) == bool(kind)
