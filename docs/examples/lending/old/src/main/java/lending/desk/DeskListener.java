package lending.desk;

public interface DeskListener {
    void fined(String card, long cents);
}
