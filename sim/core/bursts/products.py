"""Random products, with the weights, activations and windows that they read."""

from collections.abc import Iterable
from dataclasses import replace

from ....hw.core.instructions import (
    ROW,
    Engine,
    Load,
    LoadWeights,
    Operand,
    Rows,
    Source,
    Space,
    Target,
    Vector,
    Weights,
)
from ....hw.core.weight_words import PanelLayout
from ....models.exact.core.storage import Values
from ..unit_commands import (
    WINDOW_WEIGHTS,
    Product,
    random_product,
    random_weight_words,
)
from ..vector_commands import VectorCommand, random_number, rows_touched
from .draft import Bursts, Draft


class ProductBursts(Bursts):
    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self.kept_products, self.kept_words = list[Product](), 0

    def products(self, count: int) -> None:
        """The ring's loads all come first, as a compiler would put them."""
        build, listing = self.build, self.listing
        kinds = [Weights.RING] * 3 * bool(build.ring_words) + [Weights.KEPT] * bool(build.kept_words)
        kinds += WINDOW_WEIGHTS * bool(build.window_lines)
        count = min(count, build.queue_depths[Engine.WEIGHTS])
        chosen = self.random.choices(kinds, k=count) if self.draft.sometimes() else kinds[:1] * count
        products = [
            self._kept() if each == Weights.KEPT else random_product(build, self.random, each) for each in chosen
        ]
        self._fill_window({line for each in products for line, _ in each.window_rows})
        self._fill_activations({line for each in products for line, _, _ in each.blocks})
        self.draft.fill(results := {row for each in products for row in each.result_rows})
        self.draft.store(results)
        self.draft.crowd([("window", line) for line in range(build.window_lines)], results)
        for each in products:
            if each.instruction.weights == Weights.RING:
                self._load_weights(each)
                listing.open[Engine.WEIGHTS] += 1
        for each in products:
            reads: list[object] = [("activations", line) for line, _, _ in each.blocks]
            reads += [("window", line) for line, _ in each.window_rows]
            if each.instruction.weights == Weights.KEPT:
                reads.append(("kept", each.instruction.address + each.values.w))
            self.draft.will_write(each.result_rows)
            listing.add(each.as_given, each.values, reads=reads, writes=each.result_rows, cycles=each.cycles)
            listing.open[Engine.WEIGHTS] -= each.instruction.weights == Weights.RING

    def _kept(self) -> Product:
        """A new product and its load, or an earlier one once the kept words are used up."""
        while True:
            drawn = random_product(self.build, self.random, Weights.KEPT)
            if self.kept_words + (words := drawn.shape[0] * drawn.shape[1]) <= self.build.kept_words:
                break
            if self.kept_products:
                return self.random.choice(self.kept_products)
        w = self.random.randint(0, self.kept_words)
        each = Product(self.build, replace(drawn.instruction, address=self.kept_words - w), drawn.values._replace(w=w))
        self._load_weights(each, ("kept", self.kept_words))
        self.kept_products.append(each)
        self.kept_words += words
        return each

    def _load_weights(self, product: Product, *kept: object) -> None:
        mac, form, (panels, words) = self.build.mac, product.instruction.format, product.shape
        order = self.random.choice((0, 0, 1, 2, 3, 20))
        content = PanelLayout(mac, form, order, words).pack(random_weight_words(mac, self.rng, form, panels * words))
        each = LoadWeights(offset=0, format=form, group_order=order, panels=panels, panel_words=words, keeps=bool(kept))
        self.listing.transfer(each, Values(), self.listing.put(content), len(content), writes=kept)

    def _fill_activations(self, lines: Iterable[int]) -> None:
        build, random, segments = self.build, self.random, len(self.build.mac.segments)
        for line in sorted(lines):
            if ("activations", line) in self.draft.filled and random.random() < 0.7:
                continue
            step = int(segments + build.mac.batch <= build.scratch_rows)
            start = random.randrange(build.scratch_rows - step * (segments + build.mac.batch - 1))
            each = Vector(
                a=Operand(source=Source.SCRATCH, address=start, row_step=step, repeat_step=step),
                b=Operand(source=Source.CONSTANT),
                c=Operand(),
                b_constant=random_number(build, random, 3),
                target=Target.REPEAT_VECTORS,
                result=Rows(address=line),
                length=segments * ROW,
                repeats=build.mac.batch,
                tokens=1,
            )
            self.draft.fill(rows_touched(VectorCommand(each))[0], anew=self.draft.sometimes())
            self.draft.add_vector(VectorCommand(each))
            self.draft.filled.add(("activations", line))

    def _fill_window(self, lines: Iterable[int]) -> None:
        for place in (("window", line) for line in sorted(lines) if ("window", line) not in self.draft.filled):
            each = Load(
                space=Space.CACHE, records=ROW, record_bytes=self.build.word_bytes(Space.CACHE), address=place[1]
            )
            content = self.random.randbytes(ROW * each.record_bytes)
            self.listing.transfer(each, Values(), self.listing.put(content), len(content), writes=[place])
            self.draft.filled.add(place)
