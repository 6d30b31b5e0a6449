package tutti;

import java.io.PrintWriter;
import java.io.StringWriter;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;
import org.junit.platform.engine.TestExecutionResult;
import org.junit.platform.engine.TestExecutionResult.Status;
import org.junit.platform.engine.support.descriptor.ClassSource;
import org.junit.platform.engine.support.descriptor.MethodSource;
import org.junit.platform.launcher.TestExecutionListener;
import org.junit.platform.launcher.TestIdentifier;
import org.junit.platform.launcher.TestPlan;

/** Watches JUnit run. This one only notes whether anything failed. */
class Witness implements TestExecutionListener {
    boolean failed;

    @Override
    public void executionFinished(TestIdentifier test, TestExecutionResult result) {
        failed |= result.getStatus() == Status.FAILED;
    }

    /** Notes which tests reach which mutants. */
    static final class Tracing extends Witness {
        final List<String> passed = new ArrayList<>();
        final Map<String, Set<Integer>> sites = new HashMap<>(Map.of("", new HashSet<>()));

        @Override
        public void executionStarted(TestIdentifier test) {
            sites.get("").addAll(Probes.takeSites());
        }

        @Override
        public void executionFinished(TestIdentifier test, TestExecutionResult result) {
            super.executionFinished(test, result);
            String name = test.isTest() ? test.getUniqueId() : "";
            for (int site : Probes.takeSites()) {
                // A class is initialised once, for the first test that uses it and for all the rest.
                sites.computeIfAbsent(site < 0 ? "" : name, key -> new HashSet<>()).add(site < 0 ? ~site : site);
            }
            if (test.isTest() && result.getStatus() == Status.SUCCESSFUL) {
                passed.add(name);
            }
        }
    }

    /** Tells the runner of each test. */
    static final class Reporting extends Witness {
        private final Answers answers;
        private final Classes tests;
        private final Coverage coverage;
        private final Map<String, String> sources = new HashMap<>();
        private TestPlan plan;

        Reporting(Answers answers, Classes tests, Coverage coverage) {
            this.answers = answers;
            this.tests = tests;
            this.coverage = coverage;
        }

        @Override
        public void testPlanExecutionStarted(TestPlan started) {
            plan = started;
        }

        @Override
        public void executionStarted(TestIdentifier test) {
            coverage.takeHits();
            Probes.takeChecked();
            if (test.isTest()) {
                answers.send("started", name(test));
            }
        }

        @Override
        public void executionSkipped(TestIdentifier test, String reason) {
            var below = plan.getDescendants(test).stream().filter(TestIdentifier::isTest).toList();
            (below.isEmpty() ? List.of(test) : below).forEach(each -> report(each, "skipped", reason));
        }

        @Override
        public void executionFinished(TestIdentifier test, TestExecutionResult result) {
            String message = result.getThrowable().map(Reporting::describe).orElse("");
            if (result.getStatus() == Status.FAILED) {
                report(test, "failed", message);
            } else if (result.getStatus() == Status.ABORTED) {
                executionSkipped(test, message);
            } else if (test.isTest()) {
                report(test, "passed", "");
            }
        }

        private void report(TestIdentifier test, String outcome, String message) {
            var method = method(test);
            answers.send("case", Map.of(
                    "name", name(test), "file", sources.computeIfAbsent(owner(test), tests::source),
                    "function", method == null ? "" : method.getMethodName(),
                    "outcome", outcome, "message", String.valueOf(message),
                    "asserts", Probes.takeChecked(), "touches_code", coverage.takeHits()));
        }

        private String name(TestIdentifier test) {
            var method = method(test);
            if (method == null) {
                return owner(test);
            }
            String invocation = test.getUniqueId().replaceAll("(?s).*:#(\\d+)]$|.*", "$1");
            return owner(test) + "::" + method.getMethodName() + (invocation.isEmpty() ? "" : "[" + invocation + "]");
        }

        private MethodSource method(TestIdentifier test) {
            return test.getSource().orElse(null) instanceof MethodSource method
                    ? method : plan.getParent(test).map(this::method).orElse(null);
        }

        private String owner(TestIdentifier test) {
            return test.getSource().orElse(null) instanceof ClassSource source
                    ? source.getClassName() : plan.getParent(test).map(this::owner).orElse(test.getDisplayName());
        }

        private static String describe(Throwable error) {
            var trace = new StringWriter();
            error.printStackTrace(new PrintWriter(trace));
            return trace.toString().lines()
                    .filter(line -> !line.matches("\\s+at (org\\.junit\\.|java\\.base/|tutti\\.).*"))
                    .collect(Collectors.joining("\n"));
        }
    }
}
