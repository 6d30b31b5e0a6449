package lending.util;

import java.util.Enumeration;
import java.util.Vector;

public final class Text {
    private Text() {
    }

    public static String clean(String text) {
        return text == null ? "" : text.trim();
    }

    public static String pad(String text, int width) {
        StringBuffer padded = new StringBuffer(text);
        while (padded.length() < width) {
            padded.append(' ');
        }
        return padded.toString();
    }

    public static String join(Vector parts, String separator) {
        StringBuffer joined = new StringBuffer();
        for (Enumeration each = parts.elements(); each.hasMoreElements();) {
            joined.append(each.nextElement());
            if (each.hasMoreElements()) {
                joined.append(separator);
            }
        }
        return joined.toString();
    }
}
