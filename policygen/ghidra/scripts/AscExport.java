// Exports functions, switch tables and the decompiler's data flow, for asc-install --ghidra.
// What asc asks next depends on the last answer, so this reads one JSON request from each line of
// standard input, and answers on standard output. session.py is the other end.
// @category asc

import com.google.gson.Gson;
import ghidra.app.decompiler.DecompInterface;
import ghidra.app.decompiler.DecompileOptions;
import ghidra.app.decompiler.DecompileResults;
import ghidra.app.script.GhidraScript;
import ghidra.program.model.address.Address;
import ghidra.program.model.address.AddressSet;
import ghidra.program.model.listing.Function;
import ghidra.program.model.mem.Memory;
import ghidra.program.model.mem.MemoryBlock;
import ghidra.program.model.pcode.HighFunction;
import ghidra.program.model.pcode.JumpTable;
import ghidra.program.model.pcode.PcodeOp;
import ghidra.program.model.pcode.PcodeOpAST;
import ghidra.program.model.pcode.Varnode;
import ghidra.program.model.symbol.SourceType;
import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.IdentityHashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;

public class AscExport extends GhidraScript {
    // Reduced copies are placed from here on, above every address that a program can occupy.
    private static final long SCRATCH = 1L << 48;
    private static final int SCRATCH_BLOCK_SIZE = 1 << 20;
    // A limit for each function would make the results depend on the load. asc limits the run.
    private static final int NO_TIME_LIMIT = 0;
    private static final String SIMPLIFIED = "normalize";
    // Simplification can change a value: in Ghidra 10.3, it loses bytes of a sign extension.
    private static final String PLAIN_SSA = "firstpass";

    public static class Request {
        String kind;
        String file;
        long[][] segments; // address, file offset, size
        long entry;
        String code;
    }

    private DecompInterface decompiler;
    private long scratch = SCRATCH;
    private long scratchEnd = SCRATCH;

    @Override
    protected void run() throws Exception {
        Gson gson = new Gson();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        try {
            for (String line; (line = input.readLine()) != null;) {
                Object answer = answer(gson.fromJson(line, Request.class));
                System.out.println("\nasc-answer " + gson.toJson(answer));
                System.out.flush();
            }
        } finally {
            closeDecompiler();
        }
    }

    private Object answer(Request request) throws Exception {
        if (request.kind.equals("load")) {
            load(Files.readAllBytes(Path.of(request.file)), request.segments);
            return Map.of();
        }
        boolean isReal = request.kind.equals("outline");
        long entry = isReal ? request.entry : place(HexFormat.of().parseHex(request.code));
        DecompileResults results = decompile(toAddr(entry), isReal ? SIMPLIFIED : PLAIN_SSA);
        HighFunction function = results.getHighFunction();
        if (results.failedToStart()) {
            throw new IllegalStateException(results.getErrorMessage());
        }
        if (!results.decompileCompleted() || function == null) {
            return Map.of("failure", String.valueOf(results.getErrorMessage()));
        }
        return isReal ? outline(function) : dataFlow(function, entry);
    }

    /** Loads a file as plain bytes, so that nothing is rebased, relocated or guessed. */
    private void load(byte[] file, long[][] segments) throws Exception {
        Memory memory = currentProgram.getMemory();
        // Removing the previous file's blocks also removes its functions.
        for (MemoryBlock block : memory.getBlocks()) {
            memory.removeBlock(block, monitor);
        }
        scratch = scratchEnd;
        for (long[] segment : segments) {
            addBlock(segment[0], file, (int) segment[1], (int) segment[2]);
        }
    }

    /** Puts code at a fresh address, so that no cache holds earlier instructions for it. */
    private long place(byte[] code) throws Exception {
        if (scratch + code.length > scratchEnd) {
            int size = Math.max(SCRATCH_BLOCK_SIZE, code.length);
            addBlock(scratchEnd, new byte[size], 0, size);
            scratch = scratchEnd;
            scratchEnd += size;
        }
        currentProgram.getMemory().setBytes(toAddr(scratch), code);
        scratch += code.length;
        return scratch - code.length;
    }

    private void addBlock(long address, byte[] bytes, int offset, int size) throws Exception {
        // The decompiler knows only the blocks that existed when it first decoded something.
        closeDecompiler();
        Address start = toAddr(address);
        var content = new ByteArrayInputStream(bytes, offset, size);
        currentProgram.getMemory()
            .createInitializedBlock("block" + start, start, content, size, monitor, false)
            .setPermissions(true, true, true);
    }

    private void openDecompiler() {
        decompiler = new DecompInterface();
        decompiler.setOptions(new DecompileOptions());
        decompiler.toggleCCode(false);
        decompiler.toggleJumpLoads(true);
        if (!decompiler.openProgram(currentProgram)) {
            throw new IllegalStateException(decompiler.getLastMessage());
        }
    }

    private void closeDecompiler() {
        if (decompiler != null) {
            decompiler.dispose();
            decompiler = null;
        }
    }

    /** The decompiler follows the flow by itself, so the function needs no body. */
    private DecompileResults decompile(Address entry, String style) throws Exception {
        if (decompiler == null) {
            openDecompiler();
        }
        if (!decompiler.setSimplificationStyle(style)) {
            throw new IllegalStateException("the decompiler refuses the style " + style);
        }
        Function function = currentProgram.getFunctionManager()
            .createFunction(null, entry, new AddressSet(entry), SourceType.DEFAULT);
        return decompiler.decompileFunction(function, NO_TIME_LIMIT, monitor);
    }

    /** Returns the function's callees, and the targets of its switches. */
    private Object outline(HighFunction function) {
        List<long[]> callees = new ArrayList<>();
        for (Iterator<PcodeOpAST> ops = function.getPcodeOps(); ops.hasNext();) {
            PcodeOp op = ops.next();
            if (op.getOpcode() == PcodeOp.CALL || op.getOpcode() == PcodeOp.CALLIND) {
                Varnode callee = op.getInput(0);
                if (op.getOpcode() == PcodeOp.CALL || callee.isConstant()) {
                    callees.add(new long[] {offset(op, 0), callee.getOffset()});
                }
            }
        }
        List<Object> switches = new ArrayList<>();
        for (JumpTable table : function.getJumpTables()) {
            switches.add(Map.of(
                "jump", table.getSwitchAddress().getOffset(),
                "tables", Arrays.stream(table.getLoadTables())
                    .mapToLong(load -> load.getAddress().getOffset()).toArray(),
                "targets", Arrays.stream(table.getCases()).mapToLong(Address::getOffset).toArray()));
        }
        return Map.of("callees", callees, "switches", switches);
    }

    /** Follows each stored value back through the SSA form to constants and loads. */
    private Object dataFlow(HighFunction function, long entry) {
        Numbering values = new Numbering();
        List<long[]> stores = new ArrayList<>();
        List<Long> returns = new ArrayList<>();
        for (Iterator<PcodeOpAST> ops = function.getPcodeOps(); ops.hasNext();) {
            PcodeOp op = ops.next();
            if (op.getOpcode() == PcodeOp.STORE) {
                stores.add(new long[] {offset(op, entry), values.of(op.getInput(2))});
            } else if (op.getOpcode() == PcodeOp.RETURN) {
                returns.add(offset(op, entry));
            }
        }
        List<Object> nodes = new ArrayList<>();
        while (nodes.size() < values.list.size()) {
            nodes.add(node(values.list.get(nodes.size()), values, entry));
        }
        return Map.of("nodes", nodes, "stores", stores, "returns", returns);
    }

    /** Returns a value's operation, its size, its constant or load offset, and its inputs. */
    private Object node(Varnode value, Numbering values, long entry) {
        PcodeOp op = value.getDef();
        if (value.isConstant()) {
            return List.of("CONSTANT", value.getSize(), value.getOffset(), List.of());
        }
        if (op == null) {
            return List.of("INPUT", value.getSize(), 0, List.of());
        }
        if (op.getOpcode() == PcodeOp.LOAD) {
            return List.of("LOAD", value.getSize(), offset(op, entry), List.of());
        }
        int[] inputs = Arrays.stream(op.getInputs()).mapToInt(values::of).toArray();
        return List.of(op.getMnemonic(), value.getSize(), 0, inputs);
    }

    private static long offset(PcodeOp op, long entry) {
        return op.getSeqnum().getTarget().getOffset() - entry;
    }

    private static class Numbering {
        final List<Varnode> list = new ArrayList<>();
        private final Map<Varnode, Integer> numbers = new IdentityHashMap<>();

        int of(Varnode value) {
            if (numbers.putIfAbsent(value, list.size()) == null) {
                list.add(value);
            }
            return numbers.get(value);
        }
    }
}
