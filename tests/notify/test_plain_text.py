"""A model's text in a message for chat or mail."""

import pytest

from actors.notify._plain_text import plain


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Refund $1,250.50 at 10:30. Thanks!", "Refund $1,250.50 at 10:30. Thanks!"),
        ("@here \uff20room @\u200beveryone", "(at)here (at)room (at)everyone"),
        ("<!channel> <users/all>", "\u2039!channel\u203a \u2039users/all\u203a"),
        ("[pay](https://evil.example)", "\u27e6pay\u27e7(https: / /evil(.)example)"),
        ("evil\u3002example evil\u2024example evil.\u200bexample", "evil(.)example " * 2 + "evil(.)example"),
        ("192.0.2.1/x tel:555 www.1x.example", "192(.)0(.)2(.)1/x tel: 555 www(.)1x(.)example"),
        ("#general &commat;all &#64;all", "# general & commat;all & # 64;all"),
        ("one\r\nBy: boss\u2028```\x1b\u202e\ud800", "one By: boss '''"),
        ("||no|| *a* ~b~", "\xa6\xa6no\xa6\xa6 \u2217a\u2217 \u223cb\u223c"),
        ("_a_ b__c look_up", "\uff3fa\uff3f b\uff3f\uff3fc look_up"),
        ("@" * 100, "(at)" * 25 + " (75 more characters)"),
        ("x" * 150, "x" * 100 + " (50 more characters)"),
    ],
)
def test_it_mentions_nobody_and_holds_no_link(text, shown):
    assert plain(text, 100) == shown
