package lending.util;

public class LendingException extends Exception {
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
