package tutti;

import java.io.BufferedReader;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.junit.platform.engine.DiscoverySelector;
import org.junit.platform.engine.discovery.DiscoverySelectors;
import org.junit.platform.launcher.Launcher;
import org.junit.platform.launcher.core.LauncherConfig;
import org.junit.platform.launcher.core.LauncherDiscoveryRequestBuilder;
import org.junit.platform.launcher.core.LauncherFactory;

/** Answers requests, one a line. Each loads the project afresh, so no static state carries over. */
public final class Runner {
    // Made before the project is on any class path, so that it can register nothing with JUnit.
    private final Launcher launcher = LauncherFactory.create(
            LauncherConfig.builder().enableTestExecutionListenerAutoRegistration(false).build());
    private final Classes main = new Classes("main");
    private final Mutants mutants = new Mutants(main);
    private final Coverage coverage = new Coverage(main);
    private final Answers answers;

    private Runner(Answers answers) throws Exception {
        this.answers = answers;
    }

    public static void main(String[] arguments) {
        try {
            var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
            System.setIn(InputStream.nullInputStream());
            var runner = new Runner(new Answers(arguments[0]));
            for (String line; (line = requests.readLine()) != null; ) {
                var words = List.of(line.split("\0"));
                runner.answers.key = words.get(0);
                runner.answer(words.get(1), words.subList(2, words.size()));
                System.out.flush();
                runner.answers.send("finished", true);
            }
        } catch (Throwable error) {
            error.printStackTrace();
        }
        Runtime.getRuntime().halt(1); // the project's threads would keep the process alive
    }

    private void answer(String request, List<String> words) throws Exception {
        switch (request) {
            case "load" -> load();
            case "test" -> test(new Classes(words.get(0)), words.subList(1, words.size()));
            case "measure" -> {
                answers.send("coverage", coverage.percent());
                answers.send("only_stubs", Evidence.onlyStubs(main));
            }
            case "mutants" -> mutants.describe().forEach(each -> answers.send("mutant", each));
            case "trace" -> trace(new Classes(words.get(0)), words.subList(1, words.size()));
            case "try" -> attempt(new Classes(words.get(0)), Integer.parseInt(words.get(1)),
                    Long.parseLong(words.get(2)), words.subList(3, words.size()));
            default -> throw new IllegalArgumentException(request);
        }
    }

    private void load() throws Exception {
        try (var loader = new Loader(main, main::bytes, main, main::bytes)) {
            for (String name : main.names()) {
                try {
                    Class.forName(name, true, loader);
                } catch (LinkageError error) {
                    var cause = error.getCause() == null ? error : error.getCause();
                    answers.send("error", Map.of("source", main.source(name), "message", cause.toString()));
                }
            }
        }
    }

    private void test(Classes tests, List<String> sources) throws Exception {
        try (var loader = new Loader(main, coverage::instrument, tests, name -> Evidence.watch(tests, name, main))) {
            execute(loader, select(loader, tests, sources), new Witness.Reporting(answers, tests, coverage));
        }
    }

    private void trace(Classes tests, List<String> sources) throws Exception {
        var witness = new Witness.Tracing();
        Probes.allowLoops(Long.MAX_VALUE);
        try (var loader = new Loader(main, mutants::traced, tests, tests::bytes)) {
            execute(loader, select(loader, tests, sources), witness);
        }
        answers.send("tests", witness.passed);
        answers.send("sites", witness.sites);
        answers.send("loops", Probes.loops());
        answers.send("passed", !witness.failed);
    }

    private void attempt(Classes tests, int site, long usualLoops, List<String> ids) throws Exception {
        // JUnit 5 cannot stop at the first failure, so it is given one class at a time.
        var byClass = new LinkedHashMap<String, List<DiscoverySelector>>();
        for (String id : ids) {
            byClass.computeIfAbsent(id.split("/")[1], key -> new ArrayList<>()).add(DiscoverySelectors.selectUniqueId(id));
        }
        var witness = new Witness();
        Probes.allowLoops(20 * usualLoops + 20_000_000);
        try (var loader = new Loader(main, name -> mutants.mutated(name, site), tests, tests::bytes)) {
            for (var selectors : byClass.values()) {
                if (!witness.failed) {
                    execute(loader, selectors, witness);
                }
            }
        }
        answers.send("passed", !witness.failed);
    }

    private static List<DiscoverySelector> select(Loader loader, Classes tests, List<String> sources) throws Exception {
        var selectors = new ArrayList<DiscoverySelector>();
        for (String name : tests.names()) {
            String source = tests.source(name);
            String file = source.substring(source.lastIndexOf('/') + 1);
            if (!name.contains("$") && sources.stream().anyMatch(each -> ("/" + each).endsWith("/" + file))) {
                selectors.add(DiscoverySelectors.selectClass(Class.forName(name, false, loader)));
            }
        }
        return selectors;
    }

    private void execute(Loader loader, List<DiscoverySelector> selectors, Witness witness) {
        Thread.currentThread().setContextClassLoader(loader);
        var request = LauncherDiscoveryRequestBuilder.request().selectors(selectors);
        launcher.execute(request.enableImplicitConfigurationParameters(false).build(), witness);
    }
}
