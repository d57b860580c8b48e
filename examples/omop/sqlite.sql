-- One row for each person of an OMOP database (CDM 5.3 or 5.4), at their first hospital stay.
-- Its dates must be text, as in 2024-01-31.
WITH stays AS (
    SELECT person_id, visit_start_date AS admitted, visit_end_date AS discharged,
        ROW_NUMBER() OVER (PARTITION BY person_id ORDER BY visit_start_date, visit_occurrence_id) AS nth
    FROM visit_occurrence
    WHERE visit_concept_id IN (9201, 262)  -- inpatient; emergency room and inpatient
),
followed AS (
    SELECT s.person_id, s.admitted, o.observation_period_end_date AS last_seen,
        (SELECT MIN(d.death_date) FROM death d
            WHERE d.person_id = s.person_id
            AND d.death_date BETWEEN s.admitted AND o.observation_period_end_date) AS died_on,
        (SELECT MIN(n.admitted) FROM stays n
            WHERE n.person_id = s.person_id
            AND n.admitted > s.discharged AND n.admitted <= o.observation_period_end_date) AS back_on
    FROM stays s
    JOIN observation_period o ON o.person_id = s.person_id
        AND s.admitted BETWEEN o.observation_period_start_date AND o.observation_period_end_date
    WHERE s.nth = 1
),
-- A predictor is known on the day of admission. Anything later could tell of the outcome.
conditions AS (
    SELECT f.person_id,
        MAX(CASE WHEN a.ancestor_concept_id = 201826 THEN 1 ELSE 0 END) AS diabetes,
        MAX(CASE WHEN a.ancestor_concept_id = 316139 THEN 1 ELSE 0 END) AS heart_failure
    FROM followed f
    JOIN condition_occurrence c ON c.person_id = f.person_id AND c.condition_start_date < f.admitted
    JOIN concept_ancestor a ON a.descendant_concept_id = c.condition_concept_id
    GROUP BY f.person_id
),
measurements AS (
    SELECT f.person_id,
        AVG(CASE WHEN m.measurement_concept_id = 3004249 THEN m.value_as_number END) AS systolic_bp,
        AVG(CASE WHEN m.measurement_concept_id = 3016723 THEN m.value_as_number
            / CASE m.unit_concept_id WHEN 8840 THEN 1.0 WHEN 8749 THEN 88.4 END  -- mg/dL; micromol/L
        END) AS creatinine
    FROM followed f
    JOIN measurement m ON m.person_id = f.person_id AND m.measurement_date = f.admitted
    GROUP BY f.person_id
)
SELECT p.person_id, p.gender_concept_id, p.race_concept_id,
    CAST(SUBSTR(CAST(f.admitted AS TEXT), 1, 4) AS INTEGER) - p.year_of_birth AS age,
    COALESCE(c.diabetes, 0) AS diabetes, COALESCE(c.heart_failure, 0) AS heart_failure,
    m.systolic_bp, m.creatinine,
    CASE WHEN f.died_on IS NULL THEN 0 ELSE 1 END AS died,
    CASE WHEN f.back_on IS NULL THEN 0 ELSE 1 END AS readmitted,
    JULIANDAY(COALESCE(f.died_on, f.last_seen)) - JULIANDAY(f.admitted) AS days_to_death,
    JULIANDAY(COALESCE(f.back_on, f.died_on, f.last_seen)) - JULIANDAY(f.admitted) AS days_to_readmission
FROM followed f
JOIN person p ON p.person_id = f.person_id
LEFT JOIN conditions c ON c.person_id = f.person_id
LEFT JOIN measurements m ON m.person_id = f.person_id
ORDER BY p.person_id
