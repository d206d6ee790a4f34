"""The template language against Jinja2 itself, then quoting, refusals and limits."""

import json
import math
import random
import struct
from datetime import datetime

import pytest
from chat_driver import INVALID, LIMIT, UNSUPPORTED, marked, start
from jinja2.sandbox import ImmutableSandboxedEnvironment


@pytest.fixture
def driver(build):
    yield from start(build)


def tojson(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


JINJA = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
JINJA.filters["tojson"] = tojson

VALUES = {
    "s": " Héllo, wörld 😀\n",
    "odd": 'it\'s "x" \\ <&> \t\r\n\b\f\x00\x1f\x7f\x85\xa0\u2028\u200b\U000e0001',
    "n": 7,
    "xs": [3, 1, 2, 1],
    "words": ["b", "A", "a", "C"],
    "d": {"z": 1, "a": [True, None, 2.5], "é": {}, "items": [], "k": "v"},
    "rows": [
        {"r": "user", "n": 2, "f": {"name": "x"}},
        {"r": "tool", "n": 1, "f": {"name": "y"}},
        {"r": "user", "n": 0},
    ],
}


def compare(driver, template: str) -> None:
    """Both give the same text, or both fail."""
    answer = driver.evaluate(template, **VALUES)
    try:
        expected = JINJA.from_string(template).render(VALUES)
    except Exception:
        expected = None
    assert answer.get("text") == expected, (template, answer)


EXPRESSIONS = r"""
1 + 2 * 3 - 4 ; 7 // 2 ; -7 // 2 ; 7 % -3 ; -7 % 3 ; 7 / 2 ; 2 ** 3 ** 2 ; 2 ** -1 ; -2 ** 2 ; 7.5 // 2 ; -7.5 % 2
1_000 ; 1e3 ; 1.5e-7 ; 0.1 + 0.2 ; 1e16 ; 1e15 ; -0.0 ; true + true ; +n ; - -n ; -n|abs ; 1 / 0 ; 1 // 0 ; 1 % 0 ; -s
1 < 2 < 3 ; 3 > 2 > 2 ; 1 == 1.0 == true ; 'a' <= 'b' ; [1, 2] < [1, 3] ; (1,) >= (1, 0) ; 1 < 'a' ; u < 1 ; u == u
[1] == (1,) ; d == dict(d) ; {'a': 1, 'b': 2} == {'b': 2, 'a': 1} ; {'a': 1} != {'a': 1, 'b': 2} ; none == u
0 or 'x' ; n and s ; u and u.x ; not n == 7 ; not u ; 1 or 0 and 0 ; 1 == 1 and 2 == 3 or 4 == 4 ; not 1 in xs
'l' in s ; '' in '' ; 4 not in xs ; 'k' in d ; 1 in d ; 'x' in u ; 1 in s ; 'a' in none ; 'z' in d.keys()
'a' if n else 'b' ; 'a' if not n ; 1 if u else 2 if none else 3 ; 'a' ~ 1 ~ none ~ u ~ [s] ; 1 + 2 ~ 3 ; 2 * 3 ~ 4
'a' "b" ; 'x\n\t\\\'\"\x41\101\u00e9\U0001F600\q' ; '}}' ; {'a': {'b': 1}} ; '\x4' ; 'ab' * 2 ; 2 * xs ; s * -1
xs + words ; (1, 2) + (3,) ; xs + (1,) ; s + 1 ; s + u ; s + none ; () ; (1,) ; 1, 2 ; [1, 2,] ; [u] ; {1: 2, 1.0: 3}
d ; [odd] ; ["it's"] ; ['"'] ; d.k ; d['é'] ; d['items'] ; d.a.0 ; d.a[-1] ; d.nope ; d.nope.x ; u[0] ; none.x ; n[0]
xs[9] ; xs[-9] ; s[2] ; s[-2] ; s[99] ; xs['a'] ; d.items is callable ; {[1]: 2} ; n() ; xs.append(1) ; d.pop('k')
s[1:3] ; s[::-1] ; s[-3:] ; s[5:2] ; s[::3] ; xs[1:] ; xs[:-1] ; xs[::-1] ; xs[3:0:-2] ; xs[-9:9] ; xs[::0] ; xs[:'a']
d|tojson ; odd|tojson ; odd|tojson(ensure_ascii=true) ; d|tojson(indent=2) ; d|tojson(indent=0) ; u|tojson
d|tojson(indent='\t', sort_keys=true) ; d|tojson(separators=(',', ':')) ; {1: 2, none: (1,), 1.5: 0}|tojson
'a' + s|trim + 'b' ; s|trim(' \nH') ; odd|trim ; none|trim ; s|length ; d|length ; u|length ; n|length ; xs|count - 1
s|upper ; 'straße'|upper ; s|lower ; 'éA b'|capitalize ; "it's a-b (c)D"|title ; none|string ; true|string ; d|string
'<' + odd|safe + '>' ; '<' ~ odd|safe ; odd|e ; odd|e|e ; s|replace('l', 'LL') ; s|replace('', '-', 3)
11|replace(1, 2)
u|default ; u|default(1) ; none|default(1) ; ''|d('x', true) ; '12'|int ; ' -3.9 '|int ; 'x'|int(5) ; 3.9|int ; none|int
'2.5'|float ; n|float ; 'x'|float ; u|int ; -2.5|abs
'a\n\nb\n'|indent ; 'a\n\nb'|indent('> ', true, true) ; ''|indent
s|list ; d|list ; xs|first ; s|last ; []|first ; d|last ; xs|reverse|list ; s|reverse ; xs|join ; words|join(', ')
rows|join('/', attribute='r') ; d|items|list ; u|items|list ; xs|items|list ; xs|sort ; words|sort ; words|sort(true)
words|sort(case_sensitive=true) ; rows|sort(attribute='n') ; d|dictsort ; {'a': 2, 'b': 1}|dictsort(by='value')
xs|min ; words|max ; rows|max(attribute='n') ; []|min ; xs|unique|list ; words|unique|list ; words|map('upper')|list
rows|map(attribute='r')|list ; rows[:2]|map(attribute='f.name')|join ; rows|map(attribute='f', default=0)|list
words|map('replace', 'a', 'x')|list ; xs|select('odd')|list ; xs|reject('>', 1)|list ; [0, 1, '']|select|list
rows|selectattr('r', 'equalto', 'user')|list|length ; rows|rejectattr('n')|list ; rows|selectattr('f', 'defined')|first
none|selectattr('x')|list ; 1 if []|select else 2 ; xs|select|length ; rows|selectattr('r', 'in', ['tool'])|list
n is odd ; n is even ; n is divisibleby 7 ; n is not divisibleby(2) ; n is in xs ; n is eq 7 and s is ne 7 ; 0 is false
false is false ; 1 is true ; none is sameas none ; 0 is sameas false ; n is gt 6 ; n is le 6 ; not s is string
s.strip() ; s.lstrip(' éH') ; s.rstrip('\n😀') ; s.strip(1) ; s.upper() ; s.lower() ; s.strip().capitalize()
s.startswith(' H') ; s.endswith(('x', '\n')) ; s.startswith(1) ; s.removeprefix(' Hé') ; s.removesuffix('x')
s.split() ; odd.split() ; s.split('l') ; s.split('l', 1) ; s.split(none, 1) ; s.rsplit('l', 1) ; s.rsplit(maxsplit=1)
''.split() ; ''.split(',') ; s.split('') ; 'aaa'.rsplit('aa') ; odd.splitlines() ; s.find('w')
s.rfind('l') ; s.find('?')
s.count('l') ; s.count('') ; s.replace('l', '', 2) ; s.replace('l') ; '-'.join(words) ; '-'.join(xs) ; s['upper']()
d.get('k') ; d.get('x') ; d.get('x', 1) ; d.keys()|list ; d.values()|list ; d.items()|list ; d.keys()|length
range(3)|list ; range(1, 9, 3)|list ; range(3, -1, -1)|list ; range(3)[1] ; range(1, 2, 0) ; dict([(1, 2)], a=3)
namespace(a=1).a ; namespace({'a': 1}).b ; 1 + ; (1 ; [1 2] ; 'a ; 1 ? 2 ; f(a=1, 2) ; s|nope ; s is nope
"""

KINDS = "defined undefined none boolean integer float number string mapping sequence iterable callable"

STATEMENTS = [
    "{% for x in xs %}{{ loop.index }}{{ loop.index0 }}{{ loop.revindex }}{{ loop.revindex0 }}{{ loop.first }}"
    "{{ loop.last }}{{ loop.length }}{{ loop.previtem }}{{ loop.nextitem }}{{ loop.depth }} {% endfor %}{{ x }}",
    "{% for k, v in d.items() if v %}{{ k }}={{ v }}{{ ',' if not loop.last }}{% endfor %}",
    "{% for a, (b, c) in [(1, 'xy')] %}{{ a }}{{ b }}{{ c }}{% endfor %}{% set p, q = 1, 2 %}{{ q }}",
    "{% for a, b in [(1, 2, 3)] %}{% endfor %}",
    "{% for x in none %}{% endfor %}",
    "{% for x in u %}a{% else %}b{% endfor %}{% for x in d %}{{ x }}{% else %}c{% endfor %}",
    "{% for x in xs %}{% break %}{% else %}else{% endfor %}",
    "{% for x in xs %}{% if x == 3 %}{% continue %}{% elif x == 2 %}{% break %}{% endif %}{{ x }}{% endfor %}",
    "{% for x in xs %}{% for y in s[:3] %}{{ loop.index }}{% break %}{% endfor %}{{ loop.index }}{% endfor %}",
    "{% set t = 0 %}{% for x in xs %}{{ t }}{% set t = t + x %}{% set x = 9 %}{{ t }}{{ x }}{% endfor %}{{ t }}",
    "{% if n %}{% set t = 1 %}{% endif %}{{ t }}{% if 0 %}a{% elif 0 %}b{% elif 1 %}c{% else %}d{% endif %}",
    "{% set ns = namespace(t='', l=[]) %}{% for x in xs %}{% set ns.t = ns.t ~ x %}{% set ns.l = ns.l + [x] %}"
    "{% endfor %}{{ ns.t }}{{ ns.l }}",
    "{% set a = s + 'x' %}{% set b = a + 'b' %}{% set c = a + 'c' %}"
    "{{ a }}{{ b }}{{ c }}{{ b + b }}{{ b[:2] + 'd' }}{{ b }}",
    "{% set a = [1] + [2, 3] %}{% set b = a + [4] %}{% set c = a + [5] %}{{ a }}{{ b }}{{ c }}{{ b[:1] + [6] }}{{ b }}",
    "{% set d.k = 1 %}",
    "{% set t | trim | upper %} a{{ n }} {% set hidden = 1 %}{% endset %}[{{ t }}{{ hidden }}]",
    "{% filter trim | replace('a', ' ') %} a{{ n }} {% endfilter %}",
    "{% macro m(a, b=2, c=b + 1) %}{{ a }}{{ b }}{{ c }}{% endmacro %}"
    "{{ m() }}{{ m(1) }}{{ m(1, c=5) }}{{ m(m(0), 7) }}",
    "{% macro m(a) %}{% endmacro %}{{ m(1, 2) }}",
    "{% macro m(a) %}{% endmacro %}{{ m(b=2) }}",
    "{% macro m() %}{{ x }}{{ g }}{% set g = 2 %}{% endmacro %}"
    "{% set g = 1 %}{% for x in xs %}{{ m() }}{% endfor %}{{ g }}",
    "{% macro f(k) %}{{ k }}{% if k %}{{ f(k - 1) }}{% endif %}{% endmacro %}{{ f(20)|length }}",
    "{% if false %}{{ s|nope }}{% endif %}fine",
    "{% if n %}",
    "{% endif %}",
    "{% if n %}{% endfor %}",
    "{% if n %}{% else %}{% else %}{% endif %}",
    "{% break %}",
    "{# open",
    "{{ n",
    "a\r\n  {% if n %}\r\nb\rc{{ 'd\r\ne\\\nf' }}\r\n{% endif %}\r\n\r\n",
    "{ {{ n }} } %} #} }}",
    "",
]


@pytest.mark.filterwarnings("ignore:invalid escape")
def test_expressions_match_jinja(driver):
    for line in EXPRESSIONS.strip().splitlines():
        for expression in line.split(" ; "):
            compare(driver, "{{ " + expression + " }}")


def test_tests_of_kind_match_jinja(driver):
    for value in ["u", "none", "true", "n", "1.5", "s", "xs", "(1,)", "d", "range(2)", "xs|select", "namespace()"]:
        compare(driver, "".join(f"{{{{ {value} is {kind} }}}}" for kind in KINDS.split()))


def test_statements_match_jinja(driver):
    for template in STATEMENTS:
        compare(driver, template)


def test_white_space_matches_jinja(driver):
    rng = random.Random(1)

    def tag():
        before, after = rng.choices(["", "", "-", "+"], k=2)
        return rng.choice(
            [f"{{%{before} set a = 1 {after}%}}", f"{{#{before} c {after}#}}", f"{{{{{before} n -}}}}", "{{n}}"]
        )

    for _ in range(500):
        pieces = [tag() if rng.random() < 0.4 else rng.choice([*" \t\n\nx\xa0", "\r\n"]) for _ in range(14)]
        compare(driver, "".join(pieces))


def test_floats_are_spelled_as_python_spells_them(driver):
    rng = random.Random(2)
    numbers = [x for x in struct.unpack("2000d", rng.randbytes(16000)) if math.isfinite(x)]
    numbers += [round(rng.uniform(-1, 1), rng.randrange(6)) * 10.0**power for power in range(-8, 20) for _ in range(9)]
    numbers += [2.0**power for power in range(-1074, 1024)] + [1.7976931348623157e308, 1e23]
    assert driver.evaluate("{{ xs|join(' ') }}", xs=numbers)["text"].split() == [repr(x) for x in numbers]


def test_dates(driver):
    form = "%d %b %Y, %A %a %B %-d %e %j %y-%m %F %H %I%p 100%%"
    before = datetime.now().strftime(form)
    text = driver.evaluate("{{ strftime_now(form) }}", form=form)["text"]
    assert text in (before, datetime.now().strftime(form))


def test_a_byte_order_mark_and_generation_tags_write_nothing(driver):
    assert driver.evaluate("\ufeff{% generation %}\na{{ 1 }}{% endgeneration %}\nb")["text"] == "a1b"


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("<{{ q }}>", "<« a<b>c »>"),
        ("{{ '<' + q + '>' ~ n ~ 1 }}", "<« a<b>c »>«5»1"),
        ("{{ ('x' + q + 'y')[1:4] }}|{{ ('x' + q)[::-1] }}|{{ q[1] }}", "« a<»|« c>b<a »x|«a»"),
        ("{{ ('x' + q).split('<')|join('-') }}", "x« a»-«b>c »"),
        ("{{ (' x' + q)|trim }}{{ q.rstrip(' c') }}", "x« a<b>c a<b>»"),
        ("{{ q.replace('b', 'X') }}|{{ 'xyz'|replace('y', q) }}", "« a<»X«>c »|x« a<b>c »z"),
        ("{{ ('x' + q)|upper }}|{{ ('x' + q)|title }}|{{ ('<' + q)|e }}", "X« A<B>C »|X« A<B>c »|&lt;« a&lt;b&gt;c »"),
        ("{{ d|tojson }}|{{ d }}", """«{"<k>"»: «["\\n"», «1]}»|«{'<k>': ['\\n', 1]}»"""),
        ("{{ {'k': q}|tojson }}", '{"k": «" a<b>c "»}'),
        ("{% for k in d %}{{ k }}.{% endfor %}{% for c in 'x' + q[:2] %}{{ c }}{% endfor %}", "«<k>».x« a»"),
        (
            "{% macro m(a) %}[{{ a }}]{% endmacro %}{% set t %}{{ m(q) }}{% endset %}{{ t * 2 }}",
            "[« a<b>c »][« a<b>c »]",
        ),
        ("{{ strftime_now(q) }}|{{ n + 1 }}", "« a<b>c »|«6»"),
    ],
)
def test_the_callers_bytes_stay_quoted(driver, template, expected):
    assert marked(driver.evaluate(template, q=" a<b>c ", n=5, d={"<k>": ["\n", 1]})) == expected


@pytest.mark.parametrize(
    ("template", "code", "message"),
    [
        ("{% include 'x' %}", UNSUPPORTED, "the tag `include`"),
        ("{% raw %}{% endraw %}", UNSUPPORTED, "the tag `raw`"),
        ("{{ 1|wordwrap }}", UNSUPPORTED, "the filter `wordwrap`"),
        ("{% if true %}{{ 1 is escaped }}{% endif %}", UNSUPPORTED, "the test `escaped`"),
        ("{{ [1]|map('round')|list }}", UNSUPPORTED, "the filter `round`"),
        ("{{ 'a'.zfill(2) }}", UNSUPPORTED, "the method `zfill`"),
        ("{{ lipsum() }}", UNSUPPORTED, "the function `lipsum`"),
        ("{{ '1'|int(base=2) }}", UNSUPPORTED, "the argument `base`"),
        ("{{ '%s' % 1 }}", UNSUPPORTED, "formatting with `%`"),
        ("{{ range(*[1]) }}", UNSUPPORTED, "unpacking"),
        ("{% for x in [] recursive %}{% endfor %}", UNSUPPORTED, "`recursive`"),
        ("{% for x in [] %}{% macro m() %}{% endmacro %}{% endfor %}", UNSUPPORTED, "`macro` inside"),
        ("{{ 2 ** 64 }}", UNSUPPORTED, "64 bits"),
        ("{{ 99999999999999999999 }}", UNSUPPORTED, "64 bits"),
        ("{{ strftime_now('%c') }}", UNSUPPORTED, "`%c`"),
        ("{{ [1]|select }}", UNSUPPORTED, "printing a generator"),
        ("{{ raise_exception('No ' ~ 'way') }}", INVALID, "No way"),
        ("{{ 'a' + messages[0].nope }}", INVALID, "`nope` is undefined"),
        ("{{ 1 + }}", INVALID, "expected an expression, found `}}`"),
    ],
)
def test_a_refusal_gives_the_name_and_the_line(driver, template, code, message):
    answer = driver.evaluate("{# one #}\r\n{{ 'two\n' }}" + template + "\n\n")
    assert answer["code"] == code
    assert answer["error"].startswith("chat template, line 3: ") and message in answer["error"]


def repeated(count: int, first: str, step: str, then: str = "") -> str:
    loop = f"{{% for i in range({count}) %}}{{% set ns.v = {step} %}}{{% endfor %}}"
    return f"{{% set ns = namespace(v={first}) %}}{loop}{then}"


LIMITS = {
    "source": ("x" * (2**20 + 1), "the limit is 1048576"),
    "brackets": ("{{ " + "([{1:" * 9999, "nesting"),
    "calls": ("{{ " + "f(x|d(a=" * 9999, "nesting"),
    "signs": ("{{ " + "-" * 9999 + "1 }}", "nesting"),
    "negations": ("{{ " + "not " * 9999 + "1 }}", "nesting"),
    "conditionals": ("{{ " + "1 if 0 else " * 9999 + "1 }}", "nesting"),
    "sums": ("{{ " + "1 + " * 9999 + "1 }}", "nesting"),
    "filters": ("{{ 1" + "|d" * 9999 + " }}", "nesting"),
    "blocks": ("{% for x in [1] %}{% if x %}{% set t %}" * 9999, "nesting"),
    "targets": ("{% set " + "(" * 9999, "nesting"),
    "recursion": ("{% macro f() %}{% for x in [1] %}{{ f() }}{% endfor %}{% endmacro %}{{ f() }}", "nesting"),
    "defaults": ("{% macro f(a=f()) %}{% endmacro %}{{ f() }}", "nesting"),
    "printing": (repeated(9999, "[]", "[{1: ns.v}]", "{{ ns.v|tojson }}"), "nesting"),
    "comparing": (repeated(9999, "[]", "[ns.v]", "{{ ns.v == [ns.v] }}"), "nesting"),
    "mapping": (repeated(999, "[]", "[ns.v]", "{{ ns.v|map(" + "'map', " * 999 + "'list') }}"), "nesting"),
    "range": ("{{ range(100001)|length }}", "100000 items"),
    "text": (repeated(99, "'x'", "ns.v + ns.v"), "16 MiB"),
    "output": ("{% set t = 'x' * 9999 %}{% for i in range(9999) %}{{ t }}{% endfor %}", "16 MiB"),
    "memory": (repeated(99, "[1]", "ns.v + ns.v"), "256 MiB"),
}
ENDLESS = {
    "loops": "{% set r = range(99999) %}{% for i in r %}{% for j in r %}{% endfor %}{% endfor %}",
    "shared lists": repeated(99, "[]", "[ns.v, ns.v]", "{{ ns.v == ns.v }}"),
    "searching": "{{ 'a' * 99999 + 'b' in 'a' * 999999 }}",
}


@pytest.mark.parametrize("name", LIMITS)
def test_limits(driver, name):
    template, message = LIMITS[name]
    answer = driver.evaluate(template)
    assert answer["code"] == LIMIT and message in answer["error"]


@pytest.mark.heavy
@pytest.mark.parametrize("name", ENDLESS)
def test_endless_work_meets_the_step_limit(driver, name):
    answer = driver.evaluate(ENDLESS[name])
    assert answer["code"] == LIMIT and "steps" in answer["error"]


def test_accumulating_and_looking_up_are_linear(driver):
    """Quadratic work on this many items would pass the limit on steps or on memory."""
    assert driver.evaluate(repeated(50000, "''", "ns.v + 'word '", "{{ ns.v|length }}"))["text"] == "250000"
    assert driver.evaluate(repeated(50000, "[]", "ns.v + [i]", "{{ ns.v|length }}"))["text"] == "50000"
    wide = {f"key{i}": i % 10 for i in range(50000)}
    assert driver.evaluate("{% for k in d %}{{ d[k] }}{% endfor %}", d=wide)["text"] == "0123456789" * 5000


def test_damaged_templates_fail_or_match_jinja(driver):
    rng = random.Random(3)
    for _ in range(1500):
        template = rng.choice(STATEMENTS[:-1])
        at = rng.randrange(len(template))
        template = template[:at] + rng.choice(["", *"(),.|'-[]{}% 1"]) + template[at + rng.randrange(4) :]
        if "text" in driver.evaluate(template, **VALUES):
            compare(driver, template)
