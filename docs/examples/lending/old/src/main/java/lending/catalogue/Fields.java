package lending.catalogue;

import java.util.StringTokenizer;
import java.util.Vector;

/** Splits a line of the supplier's export. */
public final class Fields {
    private Fields() {
    }

    public static Vector of(String line) {
        Vector fields = new Vector();
        StringTokenizer tokens = new StringTokenizer(line, ";");
        while (tokens.hasMoreTokens()) {
            fields.addElement(tokens.nextToken().trim());
        }
        return fields;
    }
}
