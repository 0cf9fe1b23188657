"""The words that label a summary row. A label only lowers the evidence that the row's values must give."""

import re
from typing import Literal

Statistic = Literal["sum", "mean", "median", "min", "max", "count", "std"]

MAX_LABEL_LENGTH = 40
_WORDS: dict[Statistic, str] = {  # in order of precedence: "Total average" is a mean
    "mean": (
        "average averages avg mean means durchschnitt mittelwert mittel ø moyenne media média promedio "
        "gemiddelde medel medelvärde gennemsnit gjennomsnitt keskiarvo średnia průměr átlag medie ortalama "
        "среднее середнє μέσος rata-rata ממוצע المتوسط औसत 平均 평균"
    ),
    "median": "median médiane mediana mediaan медиана 中央値 中位数 25% 50% 75%",
    "min": "min minimum mínimo minimo минимум 最小",
    "max": "max maximum máximo massimo максимум 最大",
    "count": "count anzahl nombre recuento conteggio aantal количество 件数 计数",
    "std": "std stdev stddev sd deviation standardabweichung écart-type desviación 標準偏差 标准差",
    "sum": (
        "total totals subtotal subtotals sum all overall summe gesamt insgesamt gesamtsumme gesamtergebnis "
        "zwischensumme ergebnis somme totaux totale subtotale totali suma totales soma somma totaal "
        "subtotaal eindtotaal summa totalt ialt yhteensä razem ogółem celkem spolu összesen ukupno toplam "
        "итого итог всего сумма разом всього σύνολο jumlah tổng المجموع الإجمالي कुल รวม "
        "合計 小計 総計 總計 合计 小计 总计 集計 汇总 計 합계 소계 총계"
    ),
}
_STATISTICS = {word: statistic for statistic, words in _WORDS.items() for word in words.split()}
# Chinese, Japanese and Korean put no space between a group's name and the label.
_UNSPACED_WORDS = [word for word in _STATISTICS if word >= "\u3000" and len(word) > 1]


def get_labelled_statistic(cell: str) -> Statistic | None:
    """Return the statistic that a word of `cell` names, as in `Grand total:` or `North average`."""
    if len(cell) > MAX_LABEL_LENGTH:
        return None
    text = cell.lower()
    words = [*re.split(r"[\s:.,()*_=]+", text), *text.split("-")]
    if not text.isascii():
        words += [word for word in _UNSPACED_WORDS if word in text]
    statistics = {_STATISTICS[word] for word in words if word in _STATISTICS}
    return next((statistic for statistic in _WORDS if statistic in statistics), None)


def get_label_words() -> list[str]:
    """Return the lower-case words of which every label contains one."""
    return list(_STATISTICS)
