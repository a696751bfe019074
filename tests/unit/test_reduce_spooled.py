"""What keeps the merge's memory bounded: mail in bags, sorting on disk, and channels that are matched in stretches."""

import signal
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from support.handmade_job import HandmadeJob, waited

from hpcprof._loops import RowPacker
from hpcprof.reduce import endpoints, matching, outputs, pipeline, spooled_sort, waits
from hpcprof.reduce.exchange import Topic
from hpcprof.reduce.parallel import bags
from hpcprof.reduce.spool import Spool
from hpcprof.report.page import as_html
from hpcprof.store.schema import Role

ROWS = Topic("rows", np.dtype([("key", "u8"), ("rank", "i4"), ("serial", "i8"), ("flag", "?")]))


def random_rows(count, seed):
    chance, rows = np.random.default_rng(seed), np.zeros(count, ROWS.dtype)
    rows["key"] = chance.integers(0, 4, count).astype("u8") + np.uint64(2**63)
    rows["rank"], rows["serial"] = chance.integers(0, 30, count), np.arange(count)
    return rows


def test_mail_reaches_its_partitions_from_every_bag(tmp_path, monkeypatch):
    monkeypatch.setattr(bags, "_BUFFER_BYTES", 2000)
    rows, other = random_rows(3000, 0), Topic("other", ROWS.dtype)
    addresses = np.random.default_rng(1).choice([3, 4, 9, 300], len(rows)).astype(np.uint16)
    with closing(bags.Bags(2, tmp_path)) as shared:
        senders = [bags.BagMail(shared, own) for own in range(2)]
        for turn, part in enumerate(np.array_split(np.argsort(rows["rank"]), 50)):
            senders[turn % 2].send(ROWS, addresses[part], rows[part])
            senders[turn % 2].send(other, addresses[part][:5], rows[part][:5])
        for sender in senders:
            sender.flush()
        assert list(tmp_path.iterdir()) == []
        for partitions in (range(3), range(3, 4), range(4, 10), range(300, 301), range(1000)):
            for rank in (None, 0, 17, 99):
                sent = zip(rows.tolist(), addresses.tolist(), strict=True)
                expected = sorted(row for row, to in sent if to in partitions and rank in (None, row[1]))
                assert sorted(senders[0].receive(ROWS, partitions, rank).tolist()) == expected


def test_packing_keeps_any_bits_and_refuses_what_is_cut_short():
    chance, sizes = np.random.default_rng(0), [1, 8, 4, 2, 8]
    rows = chance.choice([0, 0, 1, 127, 128, 255], (4000, sum(sizes))).astype(np.uint8)
    packer = RowPacker(sizes)
    _, runs = packer.pack([rows.ravel()], np.zeros(len(rows), np.int64))
    assert packer.unpack(runs, -1, 0).tobytes() == rows.tobytes()
    assert packer.unpack(runs, 0, 255).tobytes() == rows[rows[:, 0] == 255].tobytes()
    with pytest.raises(ValueError, match="a temporary file is damaged"):
        packer.unpack(runs[:-1], -1, 0)


@pytest.mark.parametrize("count", [0, 10, 256, 5000])
def test_a_spooled_sort_gives_all_rows_in_order_a_few_at_a_time(tmp_path, monkeypatch, count):
    monkeypatch.setattr(spooled_sort, "RUN_ROWS", 256)
    rows = random_rows(count, count)
    with closing(Spool(tmp_path)) as spool:
        sorter = spooled_sort.SpooledSort(("key", "rank"), lambda: spool)
        for part in np.array_split(rows, 1 + count // 100):
            sorter.add(part)
        pieces = [piece.tolist() for piece in sorter.pieces()]
    found = [row for piece in pieces for row in piece]
    assert [row[:2] for row in found] == sorted(row[:2] for row in rows.tolist())
    assert sorted(found) == sorted(rows.tolist())
    assert max(map(len, pieces), default=0) < 320


def test_one_channel_is_matched_in_stretches_even_behind_an_early_wildcard(tmp_path, monkeypatch):
    """The wildcard receive is posted first and completed last, so every other receive's number is one too low."""
    monkeypatch.setattr(endpoints, "STRETCH_MESSAGES", 16)
    monkeypatch.setattr(spooled_sort, "RUN_ROWS", 128)
    held, match = [], matching.match_messages
    monkeypatch.setattr(matching, "match_messages", lambda *rows: held.append(len(rows[0])) or match(*rows))
    count = 2000
    job, number = HandmadeJob(tmp_path, 2, end=10**6), np.arange(count)
    job[1].send(100 * number + 130, 100 * number + 135, peer=0, seq=number, bytes=number)
    later = number[1:]
    job[0].receive(100 * later + 100, 100 * later + 140, peer=1, seq=later - 1, bytes=later)
    job[0].request(500_000, 500_010, Role.RECEIVE, 1, "MPI_Irecv", seq=count - 1, bytes=0, request=1, posted=10)
    report = job.report(partitions=10)
    assert (report["matching"]["messages"], report["matching"]["unmatched_endpoints"]) == (count, {})
    assert waited(report) == [30 * (count - 1), 0]
    assert max(held) < count / 4


def test_a_slice_of_waits_does_not_grow_with_ranks_that_run_in_step(tmp_path, monkeypatch):
    monkeypatch.setattr(endpoints, "RANKS_SAMPLED_ALIKE", 1)
    monkeypatch.setattr(waits, "SLICE_CALLS", 512)
    held, plan = [], pipeline.plan_periods
    monkeypatch.setattr(pipeline, "plan_periods", lambda counts: held.extend(counts.values()) or plan(counts))
    job, steps = HandmadeJob(tmp_path, 16, end=10**6), np.arange(600)
    for rank in job:
        rank.collective(100 * steps + rank.rank, 100 * steps + 50, seq=steps)
    assert waited(job.report()) == [len(steps) * (15 - rank) for rank in range(16)]
    assert max(held) < 2 * 512


def test_a_signal_between_two_outputs_waits_for_the_last(tmp_path, monkeypatch):
    report, replace = HandmadeJob(tmp_path, 1).report(), Path.replace
    monkeypatch.setattr(Path, "replace", lambda *paths: [replace(*paths), signal.raise_signal(signal.SIGINT)])
    with pytest.raises(KeyboardInterrupt):
        outputs.write_outputs(tmp_path, report, as_html(report), outputs.fingerprint(tmp_path))
    assert {path.name for path in tmp_path.iterdir()} == {"rank-0.h5", "merged.h5", "report.html", "report.json"}
    assert outputs.current_report(tmp_path)["ranks"] == report["ranks"]
