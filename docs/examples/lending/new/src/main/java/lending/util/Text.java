package lending.util;

import java.util.List;
import java.util.stream.Collectors;

public final class Text {
    private Text() {
    }

    public static String clean(String text) {
        return text == null ? "" : text.trim();
    }

    public static String pad(String text, int width) {
        return text.length() < width ? text + " ".repeat(width - text.length()) : text;
    }

    public static String join(List<?> parts, String separator) {
        return parts.stream().map(String::valueOf).collect(Collectors.joining(String.valueOf(separator)));
    }
}
