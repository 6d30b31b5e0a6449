package lending.catalogue;

import java.util.Arrays;
import java.util.List;

/** Splits a line of the supplier's export. */
public final class Fields {
    private Fields() {
    }

    public static List<String> of(String line) {
        return Arrays.stream(line.split(";")).filter(field -> !field.isEmpty()).map(String::trim).toList();
    }
}
