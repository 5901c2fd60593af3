import inspect
import json
import textwrap

import pytest
import tiktoken

from histwatch._tokens.counter import counter_for

estimate = counter_for("gpt-4o", "chat", "estimate").text

ORDERS = [{"order_id": 48_213 + 7 * n, "status": "shipped", "items": ["lamp", "desk"]} for n in range(20)]
SAMPLES = {
    "English": "I booked a flight to Lisbon for next Tuesday, but my meeting has moved. Could you change it "
    "to Thursday morning, and tell me whether there is a fee? I would also like to add one checked bag.",
    "German": "Ich habe für nächsten Dienstag einen Flug nach Lissabon gebucht, aber mein Termin wurde "
    "verschoben. Können Sie ihn auf Donnerstagmorgen umbuchen und mir sagen, ob das etwas kostet?",
    "Chinese": "我订了下周二去里斯本的机票，但是会议改期了。能不能帮我改到周四上午，并告诉我是否需要手续费？"
    "我还想再加一件托运行李。",
    "Japanese": "来週の火曜日にリスボン行きの便を予約しましたが、会議の日程が変わりました。"
    "木曜日の朝に変更できますか。手数料がかかるかどうかも教えてください。",
    "Korean": "다음 주 화요일 리스본행 항공편을 예약했는데 회의 일정이 바뀌었습니다. "
    "목요일 아침으로 변경해 주시고 수수료가 있는지 알려 주세요.",
    "Russian": "Я забронировал рейс в Лиссабон на следующий вторник, но встречу перенесли. "
    "Можно поменять билет на утро четверга и узнать, сколько это стоит?",
    "Hindi": "मैंने अगले मंगलवार के लिए उड़ान बुक की थी, लेकिन मेरी बैठक टल गई है। क्या आप इसे गुरुवार सुबह कर सकते हैं?",
    "code": inspect.getsource(textwrap),
    "compact JSON": json.dumps(ORDERS, separators=(",", ":")),
    "indented JSON": json.dumps(ORDERS, indent=2),
    "digits": "1234567890" * 30,
    "spaces": " " * 2048,
}


@pytest.mark.parametrize("kind", SAMPLES)
def test_the_estimate_is_close_to_o200k(kind):
    counted = len(tiktoken.get_encoding("o200k_base").encode_ordinary(SAMPLES[kind]))
    assert estimate(SAMPLES[kind]) == pytest.approx(counted, rel=0.2)
