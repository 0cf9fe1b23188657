"""Month and weekday names in lower case, full and abbreviated.

They are the Unicode CLDR names that Babel 2.19 gives for the locales en, de, de_AT, fr, es, it, pt, nl, sv,
da, nb, pl and ru, plus a few common variants. Loading them from Babel would take longer than reading a table.
"""

MONTH_ABBREVIATIONS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_NAMES = (
    """
    ene enero gen gennaio jan janeiro januar januari january janv janvier jän jänner sty styczeń
    stycznia янв январь января
    """,
    """
    feb febbraio febr febrero februar februari february fev fevereiro fevr fevrier févr février lut
    lutego luty февр февраль февраля
    """,
    """
    maart mar marca march mars marts marzec marzo março mrt mrz mär märz мар март марта
    """,
    """
    abr abril apr april aprile avr avril kwi kwiecień kwietnia апр апрель апреля
    """,
    """
    mag maggio mai maio maj maja may mayo mei май мая
    """,
    """
    cze czerwca czerwiec giu giugno juin jun june junho juni junio июн июнь июня
    """,
    """
    juil juillet jul julho juli julio july lip lipca lipiec lug luglio июл июль июля
    """,
    """
    ago agosto aout août aug august augusti augustus sie sierpień sierpnia авг август августа
    """,
    """
    sep sept september septembre septiembre set setembro settembre wrz wrzesień września сент сентябрь
    сентября
    """,
    """
    oct october octobre octubre okt oktober ott ottobre out outubro paź październik października окт
    октябрь октября
    """,
    """
    lis listopad listopada nov november novembre novembro noviembre нояб ноябрь ноября
    """,
    """
    dec december decembre des desember dez dezember dezembro dic dicembre diciembre déc décembre gru
    grudnia grudzień дек декабрь декабря
    """,
)
_WEEKDAY_NAMES = """
    czw czwartek di dienstag dim dimanche dinsdag do dom domenica domingo donderdag donnerstag fr fre
    fredag freitag fri friday gio giovedì jeu jeudi jue jueves lun lundi lunedì lunes lör lördag lør
    lørdag ma maandag man mandag mar mardi martedì martes mer mercoledì mercredi mi mittwoch mié
    miércoles mo mon monday montag mån måndag niedz niedziela ons onsdag piątek pon poniedziałek pt qua
    quarta qui quinta sa sab sabato sam samedi samstag sat saturday seg segunda sex sexta so sob sobota
    sonntag sun sunday sáb sábado sön söndag søn søndag ter terça thu thur thurs thursday tir tirs
    tirsdag tis tisdag tor tors torsdag tue tues tuesday ven vendredi venerdì vie viernes vr vrijdag wed
    wednesday weds wo woensdag wt wtorek za zaterdag zo zondag śr środa воскресенье вс вт вторник пн
    понедельник пт пятница сб ср среда суббота четверг чт
"""

MONTH_BY_NAME = {
    name: abbreviation
    for abbreviation, names in zip(MONTH_ABBREVIATIONS, _MONTH_NAMES, strict=True)
    for name in names.split()
}
"""Maps each name to the English abbreviation that `%b` parses."""

WEEKDAYS = frozenset(_WEEKDAY_NAMES.split())
