package tutti;

import static org.objectweb.asm.Opcodes.*;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.objectweb.asm.Type;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.MethodInsnNode;
import org.objectweb.asm.tree.MethodNode;
import org.objectweb.asm.tree.TypeInsnNode;

/** Whether tests check anything, and whether the code does anything. */
final class Evidence {
    /** A test class that tells `Probes` of each check that could fail. */
    static byte[] watch(Classes tests, String name, Classes main) {
        var node = tests.read(name);
        for (MethodNode method : node.methods) {
            var code = instructions(method);
            for (int place = 0; place < code.size(); place++) {
                if (fails(code.get(place))) {
                    // In a passing test it is the condition that runs, not the failure.
                    method.instructions.insert(Probes.call("check", "()V"));
                } else if (code.get(place) instanceof MethodInsnNode call
                        && checks(call)
                        && !main.names().contains(call.owner.replace('/', '.'))
                        && !foregone(call, code.subList(0, place))) {
                    method.instructions.insertBefore(call, Probes.call("check", "()V"));
                }
            }
        }
        return Classes.write(node);
    }

    /** AssertJ may be given a constant first, and what it is compared with later in the chain. */
    private static boolean checks(MethodInsnNode call) {
        return call.name.matches("(assert|verify|andExpect|expect).*")
                || call.owner.matches("org/assertj/.*Assert") && !call.desc.startsWith("()");
    }

    private static boolean fails(AbstractInsnNode instruction) {
        return instruction instanceof MethodInsnNode call && call.name.equals("fail")
                || instruction instanceof TypeInsnNode made && made.desc.equals("java/lang/AssertionError");
    }

    private static boolean foregone(MethodInsnNode call, List<AbstractInsnNode> before) {
        int count = Type.getArgumentTypes(call.desc).length;
        return count > 0 && count <= before.size()
                && before.subList(before.size() - count, before.size()).stream().allMatch(Evidence::constant);
    }

    private static boolean constant(AbstractInsnNode instruction) {
        return instruction.getOpcode() >= ACONST_NULL && instruction.getOpcode() <= LDC;
    }

    static boolean onlyStubs(Classes main) {
        var methods = new ArrayList<MethodNode>();
        main.names().forEach(name -> methods.addAll(main.read(name).methods));
        methods.removeIf(method -> method.name.startsWith("<") || method.instructions.size() == 0);
        return !methods.isEmpty() && methods.stream().map(Evidence::instructions).allMatch(Evidence::stub);
    }

    private static boolean stub(List<AbstractInsnNode> code) {
        var opcodes = code.stream().map(AbstractInsnNode::getOpcode).toList();
        return opcodes.equals(List.of(RETURN)) || opcodes.equals(List.of(ACONST_NULL, ARETURN))
                || code.get(0) instanceof TypeInsnNode made && made.desc.endsWith("/UnsupportedOperationException");
    }

    /** Without labels, line numbers and frames. */
    private static List<AbstractInsnNode> instructions(MethodNode method) {
        return Arrays.stream(method.instructions.toArray()).filter(each -> each.getOpcode() >= 0).toList();
    }
}
