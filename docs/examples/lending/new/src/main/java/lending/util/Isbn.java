package lending.util;

public final class Isbn {
    private Isbn() {
    }

    public static String digits(String isbn) {
        return isbn.replace("-", "").replace(" ", "");
    }

    public static boolean isValid(String isbn) {
        var digits = digits(isbn);
        if (digits.length() != 10) {
            return false;
        }
        int sum = 0;
        for (int i = 0; i < 10; i++) {
            char c = digits.charAt(i);
            int value = (c == 'X' && i == 9) ? 10 : Character.digit(c, 10);
            if (value < 0) {
                return false;
            }
            sum += value * (10 - i);
        }
        return sum % 11 == 0;
    }
}
