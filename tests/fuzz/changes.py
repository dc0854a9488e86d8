"""Changes to an input that get past its outer syntax, which random bytes seldom do."""

import json

LARGE_LENGTHS = [2**28, 2**31 - 1, 2**32 - 1]
_ODD_VALUES = [
    *(None, True, 0, -1, 1, 255, 256, 2**32, 2**63, 2**64, 10**400, 1.5, 1e308),
    *("", " ", "\0", "\n", "\ud800", "é😀", "0x", "../..", "~", "x" * 5000, "9999-12-31T23:59:59-23:59"),
    *([], {}, [[]], [0] * 32, [255] * 32, {"base64": ""}),
]


def change(data, random):
    if data.startswith(b"{") and random.random() < 0.75:
        try:
            return json.dumps(_change_value(json.loads(data), random)).encode()
        except (ValueError, RecursionError):
            pass
    return _change_bytes(data, random)


def _change_bytes(data, random):
    # Formats keep their counts near the start, so every scale of offset is as likely.
    at = (
        int((len(data) + 1) ** random.random()) - 1 if random.random() < 0.5 else random.randint(0, len(data))
    )
    word, length = at - at % 4, random.choice(LARGE_LENGTHS).to_bytes(4, random.choice(["little", "big"]))
    return random.choice(
        [
            data[:at],
            data[:at] + random.randbytes(1) + data[at + 1 :],
            data[:at] + random.randbytes(random.randint(1, 40)) + data[at:],
            data[:at] + data[at + random.randint(1, 200) :],
            data[:word] + length + data[word + 4 :],
        ]
    )


def _change_value(value, random, depth=0):
    if not isinstance(value, dict | list) or not value or (depth and random.random() < 0.1):
        return random.choice(_ODD_VALUES)
    key, how = random.choice(list(value) if isinstance(value, dict) else range(len(value))), random.random()
    if how < 0.06:
        del value[key]
    elif how < 0.12 and isinstance(value, list):
        value.append(value[key])
    elif how < 0.12:
        value[key.upper()] = value[key]
    else:
        value[key] = _change_value(value[key], random, depth + 1)
    return value
