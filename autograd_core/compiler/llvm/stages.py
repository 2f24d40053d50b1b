"""Write the stages of a schedule as functions, each of which works on one vector of rows."""

from autograd_core import ops
from autograd_core.compiler.graph import DYADS, GOING, INPUT, LOOP, TRIP, Loop
from autograd_core.compiler.llvm.blocks import PARAMETERS, BlockWriter
from autograd_core.compiler.llvm.ir import Function, Module, pointer
from autograd_core.compiler.llvm.jit import Code
from autograd_core.compiler.llvm.lanes import Lanes
from autograd_core.compiler.llvm.loops.sharing import can_share, write_shared
from autograd_core.compiler.llvm.loops.slots import LoopInSlots
from autograd_core.compiler.llvm.loops.trips import varying, write_loop
from autograd_core.compiler.llvm.memory import Layout, Register, Spread
from autograd_core.compiler.llvm.vector_math import VectorLanes
from autograd_core.compiler.passes.flow import Flow
from autograd_core.compiler.passes.schedule import Block, Schedule
from autograd_core.compiler.passes.tangents import LARGEST_BODY

_FUNCTION_STEPS = 400  # LLVM's time per instruction grows with the size of a function.
_OPTIMISED_STEPS = 6_000  # With more straight-line steps than this, they are compiled quickly.
_INLINED_STEPS = 1_000  # With more steps than this, vector functions are called, not copied.


class StagesWriter:
    """Gives `functions` for each stage's blocks, and one in `loops` for each loop or `DYADS`.

    The schedule's slots start at `origin`, which is above 0 if it is that of a loop's body.
    """

    def __init__(self, module: Module, schedule: Schedule, layout: Layout, origin: int = 0) -> None:
        self.module, self.schedule, self.layout = module, schedule, layout
        self._origin, self.within = origin, origin > 0
        blocks = [block for stage in schedule.stages for block in stage.blocks]
        self.steps = sum(len(block) * len(block[0].nodes) for block in blocks)
        self._inline = sum(map(len, blocks)) <= _INLINED_STEPS
        straight = sum(len(block) for block in blocks if len(block[0].nodes) == 1)
        # Code that is this long does not repay the optimiser's time.
        self._hasty = Module(module.target) if straight > _OPTIMISED_STEPS else None
        written = [self._blocks(stage.blocks) for stage in schedule.stages]
        if self._hasty is not None:
            code = Code(str(self._hasty), module.target, optimise=False)
            layout.referenced += [code, self._hasty.arrays]
        self.functions = [
            [f.name if f.module is module else pointer(code.address(f.name)) for f in functions]
            for functions in written
        ]

        graph = schedule.graph
        loops = [x for stage in schedule.stages for x in stage.wide if graph.kinds[x] is LOOP]
        self._varying = [False] * len(graph)
        if loops and layout.width > 1:
            flow = Flow(graph)
            self._varying = flow.after(graph.nodes(INPUT), flow.arrays)[graph]
        self.loops = {node: self._loop(node) for node in loops}
        self.loops |= {node: self._dyads(node) for node in graph.nodes(DYADS)}

    def _start(self, home: Module, name: str) -> BlockWriter:
        f = home.function(f"{name}_{len(home.functions)}", PARAMETERS)
        lanes = VectorLanes(f, self.layout.width, self._inline)
        return BlockWriter(lanes, self.schedule, self.layout, self.within)

    def _blocks(self, stage: list[Block]) -> list[Function]:
        writers: list[BlockWriter] = []
        steps = 0
        for block in stage:
            trips = len(block[0].nodes)
            # Between hasty blocks, a short loop is not worth a function of its own.
            brief = trips == 1 or len(block) * trips < _FUNCTION_STEPS
            home = self._hasty if self._hasty and brief else self.module
            if not writers or writers[-1].f.module is not home or steps > _FUNCTION_STEPS:
                writers.append(self._start(home, "steps"))
                writers[-1].f.tune_for_any()  # That would take a sixth of LLVM's time.
                steps = 0
            writers[-1].write(block)
            steps += len(block)
        return [writer.f for writer in writers]

    def _dyads(self, node: int) -> str:
        f, schedule = self._start(self.module, "dyads").f, self.schedule
        offsets = [schedule.slots[operand] for operand in schedule.vectors[node]]
        self.layout.dyads.add(f, schedule.graph.details[node], "%slots", offsets, self.within)
        return f.name

    def _loop(self, node: int) -> str:
        schedule, tile, block = self.schedule, self.layout.tile, self._start(self.module, "loop")
        loop: Loop = schedule.graph.details[node]
        firsts = [schedule.slots[operand] * tile for operand in schedule.vectors[node]]
        results = [(schedule.slots[node] + i) * tile for i in range(len(firsts))]
        if loop.size > LARGEST_BODY and max(loop.widths) == 1:
            LoopInSlots(block, self._origin, self._of_body, loop).write(firsts, results)
            return block.f.name

        lanes, scalar = block.lanes, Lanes(block.f, 1)

        def wide(register: Register) -> str:
            return register.name if register.wide else lanes.splat(scalar.number(register.name))

        registers = []
        for operand, slot in zip(schedule.graph.operands[node], firsts, strict=True):
            number = schedule.graph.number(operand)
            if self._varying[operand]:
                registers.append(Register(lanes.load("%slots", slot), Spread.ANY))
            elif number is None:
                registers.append(Register(scalar.load("%slots", slot)))
            else:
                registers.append(Register(scalar.constant(number)))
        # Lanes without a row hold anything, so they may run only a loop that ends for all at once.
        if self.within or (lanes.width > 1 and varying(loop, registers, self.layout)[GOING]):
            going = lanes.apply(ops.logical_and, wide(registers[GOING]), block.running())
            registers[GOING] = Register(going, Spread.ANY if lanes.width > 1 else Spread.SAME)
        changing = [i for j in (TRIP, GOING, *loop.carried) for i in loop.spans[j]]
        if lanes.width == 1 and not self.within and can_share(loop):
            names = write_shared(block.f, self.layout, loop, [x.name for x in registers])
            lasts = list(map(Register, names))
        else:
            lasts = write_loop(block.f, self.layout, lanes.width, loop, registers)
        for i in changing:
            lanes.store(wide(lasts[i]), "%slots", results[i])
        return block.f.name

    def _of_body(self, schedule: Schedule, layout: Layout, origin: int) -> list[str]:
        stages = StagesWriter(self.module, schedule, layout, origin)
        return [
            name
            for stage, functions in zip(schedule.stages, stages.functions, strict=True)
            for name in [*map(stages.loops.__getitem__, stage.wide), *functions]
        ]
