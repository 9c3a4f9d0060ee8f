package rule

const MaxOptionHeaders = maxOptionHeaders

var Each = each[Rule]
