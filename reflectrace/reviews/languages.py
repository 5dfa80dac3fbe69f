"""The labels and verdicts of critics that write in another language than English, as patterns."""

OVERALL = (
    "gesamt|insgesamt|end|global[e]?|g[eé]n[eé]rale?|geral|finale?|totale?|complessiv[oa]|eind|totaal|genel|toplam"
    "|общ(?:ая|ий)|итогов(?:ая|ый)|итого|загальна|og[oó]lna|końcowa|celkov[áé]|samlet|helhets|kokonais|keseluruhan|akhir"
    "|tổng(?: thể)?|कुल|समग्र|الإجمالي|النهائي|[总總総][体體合]?|[综綜]合|整体|全体|最[终終]|合計|종합|총|최종"
)
# These name the overall score without a word for "score".
TOTAL = (
    "(?:ins)?gesamt|globale?|totale|totaal|toplam|bilan|moyenne|promedio|m[eé]dia(?: ponderada)?|en general|geral"
    "|sammanlagt|итого|в целом|σύνολο|[总總総综綜][體体合计評评]|合計|종합"
)
SCORE = (
    "not[ae]|(?:be)?wertung|punktzahl|punkte|puntuaci[oó]n|puntaje|calificaci[oó]n|valoraci[oó]n|[eé]valua(?:tion|ción)"
    "|pontuação|avaliação|punteggio|voto|valutazione|cijfer|beoordeling|puan|оценка|балл|оцінка|ocena|hodnocení"
    "|arvosana|betyg|skor|score|nilai|điểm|स्कोर|अंक|التقييم|[评評得打]?分|分[数數]|[评評][价価價]|スコア|[得評]?点数?|평?점수?|평가"
)
RESULT = (
    "urteil|ergebnis|entscheidung|fazit|eindruck|veredic?to|resultado|d[eé]cisi[oó]n|decisão|decisione|résultat"
    "|esito|giudizio|verdetto|oordeel|karar|sonuç|werdykt|wynik|вердикт|решение|результат|итог"
    "|(?:审核|评审|评估|審査|判定)?(?:[结結][论論果]|判定)|판정|결과|결론"
)
PASSED = (
    "bestanden|genehmigt|akzeptiert|freigegeben|apro[bv]ad[oa]|aceptad[oa]|approuvée?|acceptée?|validée?"
    "|approvat[oa]|goedgekeurd|одобрено|принято|通[过過]|合格|批准|承認|합격|통과|승인"
)
FAILED = (
    "abgelehnt|durchgefallen|rechazad[oa]|repro[bv]ad[oa]|rejeitad[oa]|refusée?|rejetée?|respint[oa]|rifiutat[oa]"
    "|überarbeitung (?:erforderlich|nötig)|afgekeurd|отклонено|拒绝|驳回|需要?修改|要修正|却下|거부|반려"
)
NOT = "(?:no|non|não|nicht|niet|pas|не) (?:encore |ancora )?|[不未불]"
YES = "ja|sí|oui|sim|да|是|はい"
NO = "nein|non|não|нет|否|いいえ"
