package tutti;

import java.io.IOException;
import java.io.UncheckedIOException;
import org.jacoco.core.analysis.Analyzer;
import org.jacoco.core.analysis.CoverageBuilder;
import org.jacoco.core.data.ExecutionData;
import org.jacoco.core.data.ExecutionDataStore;
import org.jacoco.core.instr.Instrumenter;
import org.jacoco.core.runtime.InjectedClassRuntime;
import org.jacoco.core.runtime.RuntimeData;

/** JaCoCo, driven in this process so that it can be asked after each test. */
final class Coverage {
    private final Classes main;
    private final Instrumenter instrumenter;
    private final ExecutionDataStore total = new ExecutionDataStore();
    private final InjectedClassRuntime runtime = new InjectedClassRuntime(Coverage.class, "Jacoco");
    private final RuntimeData data = new RuntimeData();
    private boolean hit;

    Coverage(Classes main) throws Exception {
        this.main = main;
        runtime.startup(data);
        instrumenter = new Instrumenter(runtime);
    }

    byte[] instrument(String name) {
        try {
            return instrumenter.instrument(main.bytes(name), name);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    /** Whether any of the code has run since this was last asked. */
    boolean takeHits() {
        hit = false;
        data.collect(each -> {
            hit |= each.hasHits();
            total.put(new ExecutionData(each.getId(), each.getName(), each.getProbes().clone()));
        }, session -> {}, true);
        return hit;
    }

    double percent() throws IOException {
        takeHits();
        var builder = new CoverageBuilder();
        var analyzer = new Analyzer(total, builder);
        for (String name : main.names()) {
            analyzer.analyzeClass(main.bytes(name), name);
        }
        var lines = builder.getBundle("project").getLineCounter();
        return lines.getTotalCount() == 0 ? 0 : 100 * lines.getCoveredRatio();
    }
}
