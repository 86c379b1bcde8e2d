import json

from hypothesis import given
from hypothesis import strategies as st

from taskcell_api.transport import sse


@given(st.lists(st.text(st.characters(codec="utf-8")) | st.just("\n\ndata: \u2028\x85")), st.integers(1, 50))
def test_messages_survive_any_text_and_any_chunking(texts, size):
    messages = [
        sse.Message("entry", json.dumps(text, ensure_ascii=False).encode(), seq)
        for seq, text in enumerate(texts)
    ]
    stream = sse.KEEP_ALIVE.join(map(bytes, messages))
    assert list(sse.decode(stream[at : at + size] for at in range(0, len(stream), size))) == messages
