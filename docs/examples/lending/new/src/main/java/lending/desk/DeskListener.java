package lending.desk;

@FunctionalInterface
public interface DeskListener {
    void fined(String card, long cents);
}
