"""The ops of the random tensor programs."""

from helpers.random_tensors.writer import SHAPES, Writer, listed, type_of, types

_PLAIN = "insert insert slice slice put_slice update_slice update_slice map map refill product"
_PLAIN += " reshape select pad concat transfer note"
_NESTING = "branch branch loop loop loop tiles tiles until forall call call"


class Statements(Writer):
    def statement(self, may_nest):
        nests = may_nest and self.rng.random() < 0.35
        getattr(self, self.rng.choice((_NESTING if nests else _PLAIN).split()))()

    def note(self):
        if self.rng.random() < 0.5:
            self.lines.append(f"vector.print {self.number()} : i32")
        else:
            self.indices.append(self.let(f"arith.index_castui {self.number()} : i32 to index"))

    def insert(self, tensor=None):
        value, tensor = self.number(), tensor or self.pick()
        place = self.place(tensor)
        return self.like(f"tensor.insert {value} into {tensor}[{place}] : {tensor.type}", tensor)

    def refill(self, tensor=None):
        return self.fill(tensor or self.pick(), self.number())

    def map(self, dest=None):
        shape = (dest or self.pick()).shape
        ins = [self.pick(shape) for _ in range(self.rng.randint(1, 2))]
        is_blank = dest is None and self.rng.random() < 0.3
        dest = self.empty(shape) if is_blank else dest or self.pick(shape)
        loops = listed("ij"[: len(shape)])
        walks = [
            loops,
            f"{shape[0] - 1} - {loops}",
            *["j, i"] * (shape == shape[::-1] != shape[:1]),
        ]
        chosen = [*(self.rng.choice([loops, *walks]) for _ in ins), loops]
        maps = listed(f"affine_map<({loops}) -> ({walk})>" for walk in chosen)
        kinds = listed(['"parallel"'] * len(shape))
        names = [self.fresh() for _ in chosen]
        self.lines.append(
            f"{(result := self.fresh())} = linalg.generic"
            f" {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}"
            f" ins({listed(ins)} : {types(ins)}) outs({dest} : {dest.type}) {{"
            f" ^bb0({listed(f'{name}: i32' for name in names)}):"
        )
        terms = names[: -1 if is_blank or self.rng.random() < 0.5 else None]
        if self.rng.random() < 0.2:
            table = self.rng.choice(self.tensors)
            terms.append(self.let(f"tensor.extract {table}[{self.place(table)}] : {table.type}"))
        total = self.constant(1, "i32")
        for term in terms:
            total = self.let(
                f"arith.subi {term}, {self.let(f'arith.addi {total}, {total} : i32')} : i32"
            )
        self.lines.append(f"linalg.yield {total} : i32 }} -> {dest.type}")
        self.tensors.append(dest._replace(name=result))
        return self.tensors[-1]

    def product(self):
        rows, depth, columns = (self.rng.choice([2, 4, 4]) for _ in range(3))
        *ins, dest = (self.pick(x) for x in ((rows, depth), (depth, columns), (rows, columns)))
        operands = f"ins({listed(ins)} : {types(ins)}) outs({dest} : {dest.type})"
        self.like(f"linalg.matmul {operands} -> {dest.type}", dest)

    def part_of(self, whole):
        """A slice as it is written, and its shape and type."""
        while True:
            sizes = [
                self.rng.choice([x for x in (1, 2, 4, 8) if x <= size]) for size in whole.shape
            ]
            shape = tuple(size for size in sizes if size > 1)
            if shape:
                break
        offsets, written, steps = [], [], []
        for size, extent in zip(sizes, whole.shape, strict=True):
            steps.append(self.rng.choice([1, 1, max(extent // size, 1)]))
            room = extent - (size - 1) * steps[-1]
            offsets.append(self.rng.choice([self.index(room), self.rng.randrange(room)]))
            written.append(self.constant(size) if size > 1 and self.rng.random() < 0.2 else size)
        type = type_of(x if isinstance(x, int) else "?" for x in written if x != 1)
        return f"[{listed(offsets)}] [{listed(written)}] [{listed(steps)}]", shape, type

    def slice(self, whole=None, part=None):
        whole = whole or self.pick()
        where, shape, type = part or self.part_of(whole)
        return self.define(
            f"tensor.extract_slice {whole}{where} : {whole.type} to {type}", shape, type
        )

    def put_slice(self, whole=None, part=None, source=None):
        whole = whole or self.pick()
        where, shape, type = part or self.part_of(whole)
        source = source or self.pick(shape, type)
        text = f"tensor.insert_slice {source} into {whole}{where} : {type} into {whole.type}"
        return self.like(text, whole)

    def update(self, tensor):
        """A changed form of the tensor, perhaps with other statements on the way."""
        for _ in range(self.rng.randint(1, 2)):
            if self.rng.random() < 0.25:
                self.statement(may_nest=False)
            ways = [self.insert, self.map, self.refill, self.update_slice]
            tensor = self.rng.choice(ways + [self.tiles] * (self.depth < 2))(tensor)
        return tensor

    def update_slice(self, whole=None):
        whole = whole or self.pick()
        part = self.part_of(whole)
        return self.put_slice(whole, part, self.update(self.slice(whole, part)))

    def reshape(self):
        source = self.pick()
        count = source.shape[0] * (source.shape[1:] or (1,))[0]
        if source.shape[1:] and count <= 8:
            type = type_of(["?" if "?" in source.type else count])
            self.define(
                f"tensor.collapse_shape {source} [[0, 1]] : {source.type} into {type}",
                [count],
                type,
            )
        elif count in (4, 8) and "?" not in source.type:
            shape = self.rng.choice([(2, count // 2), (count // 2, 2)])
            text = f"{source} [[0, 1]] output_shape {list(shape)} : {source.type} into"
            self.define(f"tensor.expand_shape {text} {type_of(shape)}", shape, type_of(shape))

    def select(self):
        first = self.pick()
        second = self.pick(first.shape, first.type)
        self.like(f"arith.select {self.condition()}, {first}, {second} : {first.type}", first)

    def pad(self):
        source, value, low = self.pick((2,), type_of([2])), self.number(), self.rng.randrange(3)
        body = f"{{ ^bb0({self.fresh()}: index): tensor.yield {value} : i32 }}"
        text = f"tensor.pad {source} low[{low}] high[{2 - low}] {body} : {source.type} to"
        self.define(f"{text} {type_of([4])}", [4], type_of([4]))

    def concat(self):
        shape = self.rng.choice([(2,), (4,), (2, 2), (2, 4)])
        parts, joined = (
            [self.pick(shape, type_of(shape)) for _ in range(2)],
            (2 * shape[0], *shape[1:]),
        )
        text = f"tensor.concat dim(0) {listed(parts)} : ({types(parts)}) -> {type_of(joined)}"
        self.define(text, joined, type_of(joined))

    def transfer(self):
        source, dest, padding = self.pick(), self.pick(), self.number()
        read = f"vector.transfer_read {source}[{self.place(source)}], {padding}"
        vector = self.let(f"{read} : {source.type}, vector<2xi32>")
        place = self.place(dest)
        self.like(
            f"vector.transfer_write {vector}, {dest}[{place}] : vector<2xi32>, {dest.type}", dest
        )

    # Control flow

    def some(self):
        return [self.pick() for _ in range(self.rng.randint(1, 3))]

    def yields(self, values, name="scf.yield"):
        self.lines.append(f"{name} {listed(values)} : {types(values)} }}")

    def branch(self):
        results, names = self.several(self.some())
        self.lines.append(f"{names}scf.if {self.condition()} -> ({types(results)}) {{")
        self.yields(self.block([], [], results))
        self.lines.append("else {")
        self.yields(self.block([], [], results))
        self.tensors += results

    def begin_loop(self, inits):
        (results, names), (carried, _) = self.several(inits), self.several(inits)
        zero, end, one = self.constant(0), self.index(4), self.constant(1)
        pairs = listed(f"{inner} = {outer}" for inner, outer in zip(carried, inits, strict=True))
        counter = self.fresh()
        bounds = f"{counter} = {zero} to {end} step {one}"
        self.lines.append(f"{names}scf.for {bounds} iter_args({pairs}) -> ({types(inits)}) {{")
        return results, carried, counter

    def loop(self):
        results, carried, counter = self.begin_loop(self.some())
        self.yields(self.block(carried, [counter], carried))
        self.tensors += results

    def tiles(self, tensor=None):
        """A loop that only updates what it carries."""
        inits = [tensor or self.pick(), *[self.pick()] * (self.rng.random() < 0.3)]
        results, carried, counter = self.begin_loop(inits)
        saved = self.tensors, self.indices
        self.tensors, self.indices = [*self.tensors, *carried], [*self.indices, counter]
        self.depth += 1
        self.yields([self.update(each) for each in carried])
        self.depth -= 1
        self.tensors, self.indices = saved
        self.tensors += results[::-1]
        return results[0]

    def until(self):
        inits = self.some()
        (results, _), (before, _), (after, _) = (self.several(inits) for _ in range(3))
        zero, end, one = self.constant(0), self.index(4), self.constant(1)
        total, count, counted = self.fresh(), self.fresh(), self.fresh()
        pairs = listed(f"{inner} = {outer}" for inner, outer in zip(before, inits, strict=True))
        signature = f"(index, {types(inits)})"
        self.lines.append(
            f"{total}, {listed(results)} = scf.while ({count} = {zero}, {pairs})"
            f" : {signature} -> {signature} {{"
        )
        passed = self.block(before, [count], before)
        goes_on = self.let(f"arith.cmpi ult, {count}, {end} : index")
        self.lines.append(
            f"scf.condition({goes_on}) {count}, {listed(passed)} : index, {types(inits)}"
        )
        self.lines.append(f"}} do {{ ^bb0({counted}: index, {self.typed(after)}):")
        again = self.block(after, [counted], after)
        following = self.let(f"arith.addi {counted}, {one} : index")
        self.lines.append(f"scf.yield {following}, {listed(again)} : index, {types(inits)} }}")
        self.tensors += results

    def forall(self):
        whole = self.pick(self.rng.choice([(4, 4), (4, 2), (2, 4)]))
        ([result], names), ([shared], _) = self.several([whole]), self.several([whole])
        counter, width = self.fresh(), whole.shape[1]
        self.lines.append(
            f"{names}scf.forall ({counter}) in ({whole.shape[0]}) shared_outs({shared} = {whole})"
            f" -> ({whole.type}) {{"
        )
        saved = self.tensors, self.indices
        self.tensors, self.indices = list(self.tensors), [*self.indices, counter]
        where, type = f"[{counter}, 0] [1, {width}] [1, 1]", type_of([width])
        row = self.slice(shared, (where, (width,), type))
        for _ in range(self.rng.randint(1, 2)):
            row = self.rng.choice([self.insert, self.map, lambda _: self.pick((width,), type)])(row)
        self.lines.append(
            f"scf.forall.in_parallel {{ tensor.parallel_insert_slice {row} into {shared}{where}"
            f" : {type} into {whole.type} }} }}"
        )
        self.tensors, self.indices = saved
        self.tensors.append(result)

    def typed(self, values):
        return listed(f"{each}: {each.type}" for each in values)

    def call(self):
        arguments, index = self.some(), self.index(8)
        (parameters, _), number = self.several(arguments), self.fresh()
        results, names = self.several(self.rng.choice([arguments, self.some()]))
        name, signature = f"@f{self.seed}_{self.count}", f"({types(results)})"
        saved = self.lines, self.tensors, self.indices
        visibility = self.rng.choice(["private", "private", ""])
        self.lines = [
            f"func.func {visibility} {name}({number}: index, {self.typed(parameters)})"
            f" -> {signature} {{"
        ]
        self.tensors, self.indices = list(parameters), [number]
        self.depth += 1
        if self.rng.random() < 0.25:
            self.jumps(parameters)
        if types(results) == types(parameters) and self.rng.random() < 0.5:
            self.yields([self.update(each) for each in parameters], "return")
        else:
            self.yields(self.block([], [], results), "return")
        self.depth -= 1
        self.functions.append("\n".join(self.lines))
        self.lines, self.tensors, self.indices = saved
        self.lines.append(
            f"{names}func.call {name}({index}, {listed(arguments)})"
            f" : (index, {types(arguments)}) -> {signature}"
        )
        self.tensors += results

    def jumps(self, inits):
        """A loop that can be left in two places, with cf branches or else as `scf.while`."""
        carried, left, kept, chosen, after, unused = (self.several(inits)[0] for _ in range(6))
        count, total, counted, flag = (self.fresh() for _ in range(4))
        zero, end, one = self.constant(0), self.index(4), self.constant(1)
        listing, both = types(inits), f"index, {types(inits)}, {types(inits)}"
        pairs = listed(f"{inner} = {outer}" for inner, outer in zip(carried, inits, strict=True))

        def write(with_cf, with_scf):
            self.lines.append(with_cf if self.uses_cf else with_scf)

        write(
            f"cf.br ^head({zero}, {listed(inits)} : index, {listing})\n"
            f"^head({count}: index, {self.typed(carried)}):",
            f"{total}, {listed(left + kept)} = scf.while ({count} = {zero}, {pairs})"
            f" : (index, {listing}) -> ({both}) {{",
        )
        passed = self.block(carried, [count], carried)
        goes_on = self.let(f"arith.cmpi ult, {count}, {end} : index")
        following = self.let(f"arith.addi {count}, {one} : index")
        write(
            f"cf.cond_br {goes_on}, ^body, ^end({listed(passed)} : {listing})\n^body:",
            f"{flag}, {listed(chosen)} = scf.if {goes_on} -> (i1, {listing}) {{",
        )
        again, stays = self.block([*carried, *passed], [count], carried), self.condition()
        sides = zip(again, carried, strict=True)
        next_ones = [self.let(f"arith.select {stays}, {x}, {y} : {x.type}") for x, y in sides]
        write(
            f"cf.cond_br {stays}, ^head({following}, {listed(again)} : index, {listing}),"
            f" ^end({listed(carried)} : {listing})\n^end({self.typed(left)}):",
            f"scf.yield {stays}, {listed(next_ones)} : i1, {listing} }}"
            f" else {{ scf.yield {goes_on}, {listed(passed)} : i1, {listing} }}\n"
            f"scf.condition({flag}) {following}, {listed(chosen + carried)} : {both} }}"
            f" do {{ ^bb0({counted}: index, {self.typed(after + unused)}):\n"
            f"scf.yield {counted}, {listed(after)} : index, {listing} }}",
        )
        self.tensors += [*(carried if self.uses_cf else kept), *left]


def function(seed, uses_cf):
    """The text of `@seed{seed}(%n: index)` and of the functions that it calls."""
    writer = Statements(seed, uses_cf)
    writer.lines.append(f"func.func @seed{seed}(%n: index) {{")
    writer.indices.append("%n")
    writer.new(writer.rng.choice(SHAPES))
    for _ in range(writer.rng.randint(3, 9)):
        writer.statement(may_nest=True)
    for tensor in dict.fromkeys([writer.tensors[-1], *writer.some()]):
        writer.show(tensor)
    return "\n".join([*writer.functions, *writer.lines, "return }\n"])
