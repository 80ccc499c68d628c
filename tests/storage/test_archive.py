import json
from contextlib import closing

from offbeat.storage.archive import Archive
from offbeat.storage.journal import Journal
from tests import rig


def alerts(numbers, **more):
    return rig.lines({"type": "alert", "id": f"a{number}", **more} for number in numbers)


def incident(number, state):
    return rig.lines([{"type": "incident", "id": f"i{number}", "state": state, "example": f"a{number}"}])


def ids(archive, after=0):
    return [json.loads(record)["id"] for record in archive.after(after)[1]]


def test_a_reader_gets_what_is_new_and_only_the_last_word_on_an_incident():
    archive = Archive()
    archive.put(alerts([1]) + incident(1, "open"))
    last = archive.last
    archive.put(alerts([2]) + incident(1, "resolved"))
    assert ids(archive, last) == ["a2", "i1"]
    assert ids(archive) == ["a1", "a2", "i1"]
    assert archive.open_incidents() == []


def test_a_flood_leaves_open_incidents_and_their_first_alerts_in_memory_and_on_the_disk(tmp_path):
    with closing(Journal(tmp_path)) as journal:
        archive = Archive(journal, alerts=400)
        archive.put(alerts([0]) + incident(0, "open"))
        for number in range(1, 3000):
            archive.put(alerts([number]) + incident(number, "resolved"))
            if number % 500 == 499:
                with journal.transaction():
                    archive.store(journal)
        assert len(ids(archive)) < 800
        assert {"a0", "i0", "a2999", "i2999"} <= set(ids(archive))
        assert Archive(journal).after(0) == archive.after(0)


def test_huge_alerts_are_bounded_by_their_bytes():
    archive = Archive()
    for number in range(40):
        archive.put(alerts([number], key="k" * (1 << 20)))
    assert 10 < len(ids(archive)) < 20
