package tutti;

import java.util.HashSet;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.tree.MethodInsnNode;

/** What the calls that are woven into the project's classes arrive at. */
public final class Probes {
    private static final Set<Integer> SITES = ConcurrentHashMap.newKeySet();
    private static volatile boolean checked;
    private static long loops;
    private static long mostLoops;

    public static void check() {
        checked = true;
    }

    public static void reach(int site) {
        SITES.add(site);
    }

    /** Ends an endless loop by counting, which a busy machine cannot upset. */
    public static void loop() {
        if (++loops > mostLoops) {
            throw new Error("This loop does not end.");
        }
    }

    static MethodInsnNode call(String name, String descriptor) {
        return new MethodInsnNode(Opcodes.INVOKESTATIC, "tutti/Probes", name, descriptor, false);
    }

    static void allowLoops(long most) {
        loops = 0;
        mostLoops = most;
    }

    static long loops() {
        return loops;
    }

    static boolean takeChecked() {
        boolean taken = checked;
        checked = false;
        return taken;
    }

    static Set<Integer> takeSites() {
        var taken = new HashSet<>(SITES);
        SITES.removeAll(taken);
        return taken;
    }
}
