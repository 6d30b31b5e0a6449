package tutti;

import java.net.MalformedURLException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Path;
import java.security.CodeSigner;
import java.security.CodeSource;
import java.util.List;
import java.util.function.Function;

/** Loads the project, changed as asked. The tests come first, so no class of the code can stand in for one. */
final class Loader extends URLClassLoader {
    private record Part(Classes classes, Function<String, byte[]> bytes, URL place) {}

    private final List<Part> parts;

    Loader(Classes main, Function<String, byte[]> mainBytes, Classes tests, Function<String, byte[]> testBytes)
            throws MalformedURLException {
        super(new URL[] {
            url(tests.folder), url(Path.of("/project/src/test/resources")),
            url(main.folder), url(Path.of("/project/src/main/resources")),
        }, Loader.class.getClassLoader());
        parts = List.of(new Part(tests, testBytes, url(tests.folder)), new Part(main, mainBytes, url(main.folder)));
    }

    private static URL url(Path folder) throws MalformedURLException {
        return folder.toUri().toURL();
    }

    /** The project's own classes come before a library's, since it may be that very library. */
    @Override
    protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
        synchronized (getClassLoadingLock(name)) {
            Class<?> loaded = findLoadedClass(name);
            if (loaded != null) {
                return loaded;
            }
            boolean reserved = name.startsWith("org.junit.") || name.startsWith("org.opentest4j.")
                    || name.equals(Probes.class.getName());
            for (Part part : parts) {
                if (!reserved && part.classes.names().contains(name)) {
                    byte[] bytes = part.bytes.apply(name);
                    return defineClass(name, bytes, 0, bytes.length, new CodeSource(part.place, (CodeSigner[]) null));
                }
            }
            return super.loadClass(name, resolve);
        }
    }
}
