"""Words that mean the same in the names of columns and in categories. Each group's first word stands for it.

Plain abbreviations, such as `temp` or `wgt`, need no entry: they are found by their letters.
"""

NAMES = """
sex, gender, geschlecht, sexe, sexo, sesso
female, woman, weiblich
male, man, maennlich
age, alter, edad, eta, leeftijd, years old
weight, wt, body weight, body mass, mass, gewicht, poids, peso
height, ht, stature, body height, groesse, grosse, taille, altura, talla
bmi, body mass index
bp, blood pressure, blutdruck
systolic bp, sbp, systolic, systolic pressure
diastolic bp, dbp, diastolic, diastolic pressure
pulse, heart rate, hr, pulse rate, puls, herzfrequenz
respiration, respiratory rate, resp rate, breathing rate
saturation, spo 2, sao 2, oxygen saturation, o 2 sat
temperature, temperatur, temperatura
cholesterol, chol, cholesterin, total cholesterol, serum cholesterol
glucose, blood sugar, blood glucose, sugar
creatinine, kreatinin, serum creatinine
haemoglobin, hemoglobin, hb, hgb
wbc, white cells, white cell count, white blood cells, leukocytes
platelets, plt, thrombocytes
sodium, natrium
potassium, kalium
diabetes, dm, diabetic, diabetes mellitus
hypertension, htn, high blood pressure, hypertensive
infarction, mi, myocardial infarction, heart attack, infarct
stroke, cva
ecg, ekg, electrocardiogram
smoker, smoking, smoke, smokes, tobacco, tobacco use, raucher
alcohol, drinking, drinker, etoh
death, died, dead, deceased, mortality, expired, verstorben
outcome, label, target, y, response, endpoint
diagnosis, dx, diagnose
treatment, tx, rx, therapy, arm
history, hx, previous, prior, prev, past, earlier
stay, los, length of stay
patient id, mrn, pid, subject id, person id, medical record number
ethnicity, race, ethnic, ethnic group, ethnic origin
education, schooling, qualification, degree, bildung
married, marital, wed, spouse, verheiratet
children, kids, dependants, dependents
family, household
income, salary, earnings, wage, wages, pay, einkommen
job, occupation, profession, work, employment, employed
unemployed, jobless, unemployment
insurance, insured, coverage, cover
payer, payor, insurer
loan, credit
debt, liabilities
amount, sum, betrag
price, cost, preis
interest rate, apr
term, duration, tenor
default, defaulted, charged off
delinquency, delinquencies, arrears
customer, client
company, firm, employer
vehicle, car, auto
religion, faith, religious
nationality, citizenship
region, district, zone
location, place, site
distance, dist, entfernung
speed, velocity
area, surface
precipitation, rain, rainfall
year, yr, jahr, annual, yearly
month, monat, monthly
day, tag, daily
hour, stunde
maximum, max, high, highest, peak
minimum, min, low, lowest
average, avg, mean
start, begin, onset
test, assay, exam
result, finding
number, n
sale, sold
through, thru
first, 1 st
second, 2 nd
third, 3 rd
"""

CATEGORIES = """
yes, y, 1, ja, j, oui, si, positive, pos, present, checked
no, n, 0, nein, non, not, none, negative, neg, absent, unchecked
male, m, man, men, boy, mannlich, maennlich, mann, homme, masculin, masculino, hombre
female, f, w, woman, women, girl, weiblich, frau, femme, feminin, femenino, mujer
dead, died, deceased, death, expired, verstorben
alive, living, survived, lebt
never, never smoked, never smoker, non smoker, nie
former, ex, quit, past, previous, ex smoker, former smoker, stopped
current, active, current smoker
white, caucasian
black, african american
hispanic, latino
single, unmarried, never married
low, niedrig
medium, moderate, middle, mittel
high, hoch
left, links
right, rechts
other, others, misc, andere, sonstige
1, i, one, first
2, ii, two, second
3, iii, three, third
4, iv, four, fourth
5, v, five, fifth
"""

_MEASURES = """
amount area band duration frequency index length measure measurement quantity range rating reading scale
speed time
"""
_KINDS = "category group grp type status level class score num number count cnt total size"
MEASURES = frozenset((_MEASURES + _KINDS).split())
"""Words that say what is measured of a thing, and not of which: `wait time` is `wait`."""
_FILLER = """
the of at in on for to as by via about with is has have had was does did any patient pt pat subject
respondent person val value flag flg ind indicator code cd cat no nr body current baseline bl admission raw
var col yn from currently participant individual
"""
FILLER = frozenset((_FILLER + _KINDS).split())
"""Words that a name may have or lack, and still mean the same."""
_QUALIFIERS = """
no not non never without ex former history family mother father parent maternal paternal spouse partner
child baby birth donor ideal target goal expected predicted planned maximum minimum average median first
last start end before after pre post next change delta diff difference gain loss rate ratio per date time
year month day hour age term since diagnosis discharge treatment medication drug dose test missing imputed
known unit log net gross left right upper lower other second old new
"""
QUALIFIERS = frozenset(_QUALIFIERS.split())
"""Words that make another thing of a name: `weight` is not `weight_loss`."""


def groups(table: str) -> list[list[str]]:
    return [line.split(", ") for line in table.strip().splitlines()]
