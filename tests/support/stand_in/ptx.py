"""A kernel's PTX as C, for runtime.h. It knows only the instructions that the kernels have needed.

Each register is a uint64 that holds its bits, in a struct for each thread.
"""

import re

_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "rem": "%"}
_OPERATORS |= {"and": "&", "or": "|", "xor": "^"}
_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_RELATIONS |= {"lo": "<", "ls": "<=", "hi": ">", "hs": ">="}
_FUNCTIONS = {"sqrt": "sqrt", "ex2": "exp2", "lg2": "log2", "rcp": "1/", "rsqrt": "1/sqrt"}
_FUNCTIONS |= {"tanh": "tanh"}
_ROUNDINGS = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
_VARIABLE = re.compile(
    r"\.(global|shared|const)\s+\.align\s+\d+\s+\.(\w+)\s+([\w$]+)(?:\[(\d*)\])?\s*(?:=([^;]*))?;"
)


def _c_type(kind):
    special = {"f32": "float", "f64": "double", "pred": "uint8_t"}
    return special.get(kind) or f"{'' if kind[0] == 's' else 'u'}int{kind[1:]}_t"


def _operands(text):
    return [each.strip() for each in re.findall(r"\s*(\{[^}]*\}|[^,]+)", text)]


def _parts(operand):
    return _operands(operand[1:-1]) if operand[0] == "{" else [operand]


class _Translator:
    def __init__(self, ptx, parameters):
        self.parameters, self.registers, self.meetings = parameters, set(), 0
        self.addresses, self.globals, self.locals, self.shared_bytes = {}, [], [], 0
        for space, kind, name, count, first in _VARIABLE.findall(ptx):
            own = f"variable_{len(self.addresses)}"
            if space != "shared":
                values = f" = {{{first.strip(' {}')}}}" if first else ""
                declared = (
                    f"static {_c_type(kind)} {own}[{count or 1}] __attribute__((aligned(16)))"
                )
                self.globals.append(f"{declared}{values};")
                self.addresses[name] = f"(uint64_t){own}"
            elif re.search(rf"\.extern[^;]*{re.escape(name)}\[\]", ptx):
                self.addresses[name] = "(uint64_t)static_shared_bytes"
            else:
                self.addresses[name] = f"{self.shared_bytes}ULL"
                self.shared_bytes += -(-int(count or 1) * int(kind[1:]) // 128) * 16

    def bits(self, operand):
        if re.match(r"%(n?tid|n?ctaid|dynamic_smem)", operand):
            return operand[1:].replace(".", "_")
        if operand in self.addresses:
            return self.addresses[operand]
        if re.fullmatch(r"0[fFdD][0-9A-Fa-f]+", operand):
            return f"0x{operand[2:]}ULL"
        if re.fullmatch(r"(-?\d+|0x[0-9a-fA-F]+)U?", operand):
            return f"(uint64_t)({operand.rstrip('U')}ULL)"
        if operand[0] == "!":
            return "!" + self.bits(operand[1:])
        self.registers.add(name := "r_" + re.sub(r"\W", "_", operand))
        return f"t->{name}"

    def value(self, operand, kind):
        casts = {"f32": "F32({})", "f64": "F64({})", "pred": "(({}) != 0)"}
        return casts.get(kind, f"(({_c_type(kind)}){{}})").format(self.bits(operand))

    def assign(self, operand, kind, expression):
        cast = {"f32": "BITS32", "f64": "BITS64"}.get(kind, f"({_c_type(kind)})")
        return f"{self.bits(operand)} = {cast}({expression});"

    def pointer(self, operand, modifiers, kind, count=1):
        base, _, offset = operand[1:-1].partition("+")
        address, size = f"{self.bits(base.strip())} + {offset or 0}LL", count * int(kind[1:]) // 8
        for space in {"global", "shared"} & {*modifiers}:
            address = f"in_{space}({address}, {size})"
        return f"{_c_type(kind)} *p = ({_c_type(kind)} *)({address});"

    def meet(self, mark=0):
        self.meetings += 1
        at = self.meetings
        return f"t->meeting.at = {at}; return {mark} + {at}; resume_{at}:;"

    def statement(self, text):
        """One of PTX's statements, with any labels and braces before it."""
        lines = []
        while found := re.match(r"\s*(?:[{}]|([\w$]+):\s)", text + " "):
            lines += [f"{found[1].replace('$', '_')}:;"] if found[1] else []
            text = text[found.end() :]
        text, guard = text.strip(), ""
        if text.startswith(".local"):
            name, size = re.search(r"(\w+)\[(\d+)\]", text).groups()
            self.locals.append(f"uint8_t {name}[{size}] __attribute__((aligned(16)));")
            self.addresses[name] = f"(uint64_t)t->{name}"
        elif text and text[0] != ".":
            if text[0] == "@":
                predicate, text = text.split(None, 1)
                guard = f"if ({self.bits(predicate[1:])}) "
            operation, _, rest = " ".join(text.split()).partition(" ")
            name, *modifiers = operation.split(".")
            lines.append(f"{guard}{{ {self.instruction(name, modifiers, _operands(rest))} }}")
        return lines

    def instruction(self, name, modifiers, operands):
        for family in (self.control, self.memory):
            if (found := family(name, modifiers, operands)) is not None:
                return found
        kind, expression = self.arithmetic(name, modifiers, operands)
        return self.assign(operands[0], kind, expression)

    def control(self, name, modifiers, operands):
        if name in ("bar", "barrier") and "red" in modifiers:
            voted = f"t->meeting.vote = {self.bits(operands[-1])}; {self.meet()}"
            count = "t->meeting.vote" + (" > 0" if "or" in modifiers else "")
            return voted + self.assign(operands[0], modifiers[-1], count)
        if name == "mma":
            sums, *given = map(_parts, operands)
            values = (self.value(x, "f32") for part in given for x in part)
            text = "".join(f"t->meeting.given[{i}] = {x};" for i, x in enumerate(values))
            text += self.meet("AT_MMA")
            return text + "".join(
                self.assign(x, "f32", f"t->meeting.sums[{i}]") for i, x in enumerate(sums)
            )
        if name in ("bar", "barrier"):
            return self.meet()
        if name == "bra":
            return f"goto {operands[0].replace('$', '_')};"
        # The only call is the sine's, for angles past 10⁵.
        simple = {"ret": "return EXITED;", "exit": "return EXITED;", "call": "abort();"}
        return (simple | dict.fromkeys(("membar", "fence", "nanosleep", "prefetch"), "")).get(name)

    def memory(self, name, modifiers, operands):
        kind = modifiers[-1]
        raw = kind.replace("f", "b")
        if name in ("ld", "st") and "param" in modifiers:
            index = self.parameters.get(operands[1][1:-1])
            if index is None:
                return "abort();"
            return self.assign(operands[0], raw, f"parameters[{index}]")
        if name == "ld":
            targets = list(enumerate(_parts(operands[0])))
            text = self.pointer(operands[1], modifiers, raw, len(targets))
            return text + "".join(self.assign(x, raw, f"p[{i}]") for i, x in targets if x != "_")
        if name == "st":
            sources = list(enumerate(_parts(operands[1])))
            text = self.pointer(operands[0], modifiers, raw, len(sources))
            return text + "".join(f"p[{i}] = {self.value(x, raw)};" for i, x in sources)
        if name == "red":
            terms = list(enumerate(_parts(operands[1])))
            text = self.pointer(operands[0], modifiers, kind, len(terms))
            return text + "".join(f"p[{i}] += {self.value(x, kind)};" for i, x in terms)
        if name == "atom":
            given = self.value(operands[-1], kind)
            new = {"add": f"old + {given}", "min": f"old < {given} ? old : {given}"}
            new |= {"or": f"old | {given}"}
            text = f"{self.pointer(operands[-2], modifiers, kind)} {_c_type(kind)} old = *p;"
            text += f"*p = {new[modifiers[-2]]};"
            return text + self.assign(operands[0], kind, "old")
        if name == "mov" and operands[0][0] == "{":
            parts = list(enumerate(_parts(operands[0])))
            width, whole = int(kind[1:]) // len(parts), self.bits(operands[1])
            pieces = (
                self.assign(x, f"b{width}", f"w >> {width * i}") for i, x in parts if x != "_"
            )
            return f"uint64_t w = {whole};" + "".join(pieces)
        return None

    def arithmetic(self, name, modifiers, operands):
        """The result's type, and its expression."""
        kind = modifiers[-1]
        if name == "mov" and operands[1][0] == "{":
            parts = _parts(operands[1])
            width = int(kind[1:]) // len(parts)
            shifted = (
                f"(uint64_t){self.value(x, f'b{width}')} << {width * i}"
                for i, x in enumerate(parts)
            )
            return kind, " | ".join(shifted)
        a, b, c, *_ = [*(self.value(each, kind) for each in operands[1:]), None, None]
        real = kind in ("f32", "f64")
        f = "f" if kind == "f32" else ""  # the suffix of C's function
        if name == "cvta" and "shared" in modifiers:
            return kind, f"{a} {'-' if 'to' in modifiers else '+'} (uint64_t)shared"
        if name in ("mov", "cvta"):
            return kind, a
        if name in ("mul", "mad") and "wide" in modifiers:
            wide = f"{kind[0]}{2 * int(kind[1:])}"
            more = f" + {self.value(operands[3], wide)}" if c else ""
            return wide, f"({_c_type(wide)}){a} * {b}{more}"
        if name == "mul" and "hi" in modifiers:
            wide = "__int128" if kind[0] == "s" else "unsigned __int128"
            return kind, f"(({wide}){a} * {b}) >> {kind[1:]}"
        for modifier, mode in {"rm": "FE_DOWNWARD", "rz": "FE_TOWARDZERO"}.items():
            if name == "fma" and modifier in modifiers:
                return kind, f"fma_rounding({a}, {b}, {c}, {mode})"
        if name in ("fma", "mad"):
            return kind, f"fma{f}({a}, {b}, {c})" if real else f"{a} * {b} + {c}"
        if name in _OPERATORS:
            assert "cc" not in modifiers
            return kind, f"{a} {_OPERATORS[name]} {b}"
        if name in _FUNCTIONS:
            return kind, f"{_FUNCTIONS[name]}({a})"
        if name in ("min", "max"):
            relation = "<" if name == "min" else ">"
            return kind, f"f{name}{f}({a}, {b})" if real else f"{a} {relation} {b} ? {a} : {b}"
        if name in ("shl", "shr"):
            by = self.value(operands[2], "u32")
            beyond = f"-({a} < 0)" if kind[0] == "s" else "0"
            shift = "<<" if name == "shl" else ">>"
            return kind, f"{by} >= {kind[1:]} ? {beyond} : {a} {shift} {by}"
        if name == "shf":
            both = f"((uint64_t){b} << 32 | {a})"
            if "l" in modifiers:
                return kind, f"({both} << ({c} & 31)) >> 32"
            return kind, f"{both} >> ({c} & 31)"
        if name == "bfe":
            top = f"(uint64_t){a} << (64 - {operands[2]} - {operands[3]})"
            return kind, f"({_c_type(kind[0] + '64')})({top}) >> (64 - {operands[3]})"
        if name == "bfi":
            mask = f"(((1ULL << {operands[4]}) - 1) << {operands[3]})"
            return kind, f"({b} & ~{mask}) | ((uint64_t){a} << {operands[3]} & {mask})"
        if name == "setp":
            assert len(operands) == 3
            return "pred", _comparison(modifiers[0], a, b, real)
        if name == "testp":
            test = {"finite": "isfinite", "infinite": "isinf", "notanumber": "isnan"}[modifiers[0]]
            return "pred", f"{test}({a}) != 0"
        if name == "cvt":
            for rounding in _ROUNDINGS.keys() & {*modifiers}:
                a = f"{_ROUNDINGS[rounding]}({a})"
            return modifiers[-2], f"fmin(fmax({a}, 0), 1)" if "sat" in modifiers else a
        if name == "selp":
            return kind, f"{self.bits(operands[3])} ? {a} : {b}"
        return kind, {
            "not": f"{'!' if kind == 'pred' else '~'}{a}",
            "neg": f"-{a}",
            "abs": f"fabs{f}({a})" if real else f"llabs({a})",
            "copysign": f"copysign({b}, {a})",
        }[name]


def _comparison(relation, a, b, real):
    unordered = f"({a} != {a} || {b} != {b})"
    if relation in ("nan", "num"):
        return unordered if relation == "nan" else f"!{unordered}"
    holds = f"{a} {_RELATIONS[relation[:2]]} {b}"
    if relation[2:] == "u":
        return f"{unordered} || {holds}"
    return f"!{unordered} && {holds}" if real else holds


def _with_own_registers(block):
    """A block of inline assembly may declare a predicate under a name that is in use outside it."""
    return re.sub(r"%p(\d)", r"%inner\1", block[0])


def translated(ptx):
    """The C for a module's one kernel."""
    ptx = re.sub(r"//.*|\.(loc|file)\s.*", "", ptx)
    ptx = re.sub(r"\{\s*\.reg \.pred\s+%p1;[^}]*\}", _with_own_registers, ptx)
    entry = re.search(r"\.entry\s+\S+?\s*\((.*?)\)[^{]*\{(.*?)^\}", ptx, re.S | re.M)
    names = [each.split()[-1] for each in entry[1].split(",")]
    translator = _Translator(ptx, {name: index for index, name in enumerate(names)})
    lines = [line for text in entry[2].split(";") for line in translator.statement(text)]
    resumes = (f"case {at}: goto resume_{at};" for at in range(1, translator.meetings + 1))
    return "\n".join(
        [
            '#include "runtime.h"',
            *translator.globals,
            f"static const uint32_t static_shared_bytes = {translator.shared_bytes};",
            "typedef struct { Meeting meeting;",
            *translator.locals,
            f"uint64_t {', '.join(sorted(translator.registers))}; }} Thread;",
            "static Thread threads[256];",
            "static Meeting *thread_at(int index) { return &threads[index].meeting; }",
            "static int run(Meeting *thread) { Thread *t = (Thread *)thread;",
            f"switch (thread->at) {{ {''.join(resumes)} }}",
            *lines,
            "return EXITED; }",
        ]
    )
