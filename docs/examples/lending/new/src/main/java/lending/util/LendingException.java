package lending.util;

import java.io.Serial;

public class LendingException extends Exception {
    @Serial
    private static final long serialVersionUID = 1L;

    private final int code;

    public LendingException(int code, String message) {
        super(message);
        this.code = code;
    }

    public int getCode() {
        return code;
    }
}
