"""What is said where processes share nothing, and where an app is known to cut its history."""

import itertools

from support.dialogue import Chat, Worker, assistant, user, window

SECOND = 10**9


def talk(chat, workers, turns, size=20):
    for worker in itertools.islice(itertools.cycle(workers), turns):
        chat.worker = worker
        chat.options["at"] = (chat.turn + 1) * SECOND
        chat.say(size, size)
    return chat


def slopes(worker, at_second):
    return [
        live.unbounded_slope and round(live.unbounded_slope)
        for live in worker.analyzer.store.live(at_second * SECOND)
    ]


def test_a_turn_says_where_it_comes_from():
    worker = Worker()
    assert [record.turn_basis for record in Chat(worker).talk(3).records] == ["followed"] * 3
    met_halfway = Chat(worker)
    met_halfway.history = [user(), assistant()]
    assert [(each.turn, each.turn_basis) for each in met_halfway.talk(2).records] == [
        (2, "visible"),
        (3, "visible"),
    ]


def test_no_turn_is_followed_and_wrong_on_workers_that_share_nothing(caplog):
    for count, messages in itertools.product((2, 3, 5), (3, 5, 9)):
        workers = [Worker() for _ in range(count)]
        chat = talk(Chat(None, window(messages), id="a"), workers, 20)
        assert all(
            each.turn == turn for turn, each in enumerate(chat.records, 1) if each.turn_basis == "followed"
        )
    assert caplog.text.count("store=") == 1


def test_a_slope_stays_in_the_gauge_until_the_conversation_has_ended():
    worker = Worker()
    talk(Chat(None), [worker], 4)
    assert slopes(worker, at_second=200) == [48]
    assert slopes(worker, at_second=400) == []


def test_a_slope_leaves_the_gauge_once_the_chat_may_have_gone_on_elsewhere():
    workers = [Worker(), Worker()]
    talk(Chat(None, id="a"), workers, 11)
    assert slopes(workers[0], at_second=13) == [48]
    assert slopes(workers[0], at_second=30) == [None]


def test_an_app_that_has_cut_two_chats_is_not_unbounded_until_a_chat_outgrows_that():
    worker = Worker()
    for _ in range(2):
        assert any(record.growth.unbounded for record in Chat(worker, window(9)).talk(8).records)
    assert not any(record.growth.unbounded for record in Chat(worker, window(9)).talk(8).records)

    untrimmed = Chat(worker).talk(12)
    assert not untrimmed.records[4].growth.unbounded
    assert (untrimmed.last.growth.unbounded, untrimmed.last.watermark, untrimmed.findings) == (
        True,
        None,
        set(),
    )
    assert Chat(worker).talk(4).last.growth.unbounded
